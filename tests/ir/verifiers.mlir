// RUN: lamina-opt %s --split-input-file --verify-diagnostics

func.func @unknown_op(%x: tensor<4xf32>) {
  // expected-error @below {{there is no op named 'frobnicate'}}
  %y = lamina.apply frobnicate(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @too_few_operands(%x: tensor<4xf32>) {
  // expected-error @below {{operand}}
  // expected-error @below {{failed to infer returned types}}
  %y = lamina.apply add(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @missing_attribute(%x: tensor<4xf32>) {
  // expected-error @below {{sum needs the attribute 'keepdim'}}
  %y = lamina.apply sum(%x) {dims = [0]} : (tensor<4xf32>) -> !lamina.unknown
  return
}

// -----

func.func @spare_attribute_before_typing(%x: !lamina.unknown) {
  // expected-error @below {{neg takes 0 attributes, but got 1}}
  %y = lamina.apply neg(%x) {dim = 0} : (!lamina.unknown) -> !lamina.unknown
  return
}

// -----

func.func @attribute_of_the_wrong_kind(%x: tensor<4xf32>) {
  // expected-error @below {{expected an array}}
  %y = lamina.apply sum(%x) {dims = 0, keepdim = 0} : (tensor<4xf32>) -> !lamina.unknown
  return
}

// -----

func.func @operands_break_the_type_rule(%x: tensor<4xf32>, %z: tensor<3xf32>) {
  // expected-error @below {{but got [4] and [3]}}
  // expected-error @below {{failed to infer returned types}}
  %y = lamina.apply add(%x, %z) : (tensor<4xf32>, tensor<3xf32>) -> !lamina.unknown
  return
}

// -----

func.func @operands_on_two_devices(%x: tensor<4xf32>, %z: tensor<f32, #lamina.tensor<device = "cpu:1">>) {
  // expected-error @below {{device}}
  // expected-error @below {{failed to infer returned types}}
  %y = lamina.apply add(%x, %z) : (tensor<4xf32>, tensor<f32, #lamina.tensor<device = "cpu:1">>) -> !lamina.unknown
  return
}

// -----

func.func @operand_is_a_container(%x: tuple<>) {
  // expected-error @below {{expected a tensor or a number}}
  // expected-error @below {{failed to infer returned types}}
  %y = lamina.apply neg(%x) : (tuple<>) -> !lamina.unknown
  return
}

// -----

func.func @dynamic_size_without_an_expression(%x: tensor<?xf32>) {
  // expected-error @below {{needs one entry in `sizes`}}
  // expected-error @below {{failed to infer returned types}}
  %y = lamina.apply neg(%x) : (tensor<?xf32>) -> !lamina.unknown
  return
}

// -----

func.func @element_type_is_no_dtype(%x: tensor<i7>) {
  // expected-error @below {{i7 is not a dtype}}
  // expected-error @below {{failed to infer returned types}}
  %y = lamina.apply neg(%x) : (tensor<i7>) -> !lamina.unknown
  return
}

// -----

func.func @wrong_number_of_results(%x: tensor<4xf32>) {
  // expected-error @below {{gives 1 results, but has 0}}
  // expected-error @below {{failed to infer returned types}}
  lamina.apply neg(%x) : (tensor<4xf32>) -> ()
  return
}

// -----

func.func @wrong_result_type(%x: tensor<4xf32>) {
  // expected-error @below {{gives f32[4], but its result is f64[4]}}
  // expected-error @below {{failed to infer returned types}}
  %y = lamina.apply neg(%x) : (tensor<4xf32>) -> tensor<4xf64>
  return
}

// -----

func.func @host_call_without_a_type(%x: tensor<4xf32>) {
  // expected-error @below {{needs known result types}}
  %y = lamina.host_call try_cholesky(%x) because "no kernel" : (tensor<4xf32>) -> !lamina.unknown
  return
}

// -----

func.func @fusion_yields_another_type(%x: tensor<4xf32>) {
  // expected-error @below {{from Region #0 to parent results}}
  %y = lamina.fusion(%x) over [4] reducing [] in [0] {
  ^body(%in: tensor<4xf32>):
    lamina.yield %in : tensor<4xf32>
  } : (tensor<4xf32>) -> tensor<4xf64>
  return
}

// -----

func.func @fusion_over_a_size_of_one(%x: tensor<4xf32>) {
  // expected-error @below {{no size of 1 in its space}}
  %y = lamina.fusion(%x) over [1, 4] reducing [] in [0, 1] {
  ^body(%in: tensor<4xf32>):
    lamina.yield %in : tensor<4xf32>
  } : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @fusion_orders_an_axis_twice(%x: tensor<4xf32>) {
  // expected-error @below {{must order each of its 2 axes once}}
  %y = lamina.fusion(%x) over [2, 2] reducing [] in [0, 0] {
  ^body(%in: tensor<4xf32>):
    lamina.yield %in : tensor<4xf32>
  } : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @fusion_reduces_a_missing_axis(%x: tensor<4xf32>) {
  // expected-error @below {{the axes that it reduces}}
  %y = lamina.fusion(%x) over [4] reducing [1] in [0] {
  ^body(%in: tensor<4xf32>):
    lamina.yield %in : tensor<4xf32>
  } : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @fusion_reduces_out_of_order(%x: tensor<4xf32>) {
  // expected-error @below {{the axes that it reduces}}
  %y = lamina.fusion(%x) over [2, 2] reducing [1, 0] in [0, 1] {
  ^body(%in: tensor<4xf32>):
    lamina.yield %in : tensor<4xf32>
  } : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @constant_of_another_type() {
  // expected-error @below {{cannot give 1 : i64 the type}}
  %c = lamina.constant 1 -> f64
  return
}

// -----

func.func @constant_is_no_python_number() {
  // expected-error @below {{cannot give}}
  %c = lamina.constant 1.0 : f32 -> f32
  return
}

// -----

func.func @string_of_another_type() {
  // expected-error @below {{cannot give "text" the type}}
  %c = lamina.constant "text" -> none
  return
}

// -----

func.func @unit_of_another_type() {
  // expected-error @below {{cannot give unit the type}}
  %c = lamina.constant unit -> i1
  return
}

// -----

func.func @list_of_other_elements(%n: i64) {
  // expected-error @below {{builds '!lamina.list<i64>'}}
  // expected-error @below {{failed to infer returned types}}
  %list = lamina.list(%n) : (i64) -> !lamina.list<f64>
  return
}

// -----

func.func @tuple_of_other_elements(%n: i64) {
  // expected-error @below {{builds 'tuple<i64>'}}
  // expected-error @below {{failed to infer returned types}}
  %tuple = lamina.tuple(%n) : (i64) -> tuple<>
  return
}

// -----

func.func @dict_lacks_a_key(%n: i64) {
  // expected-error @below {{one distinct key for each of its 1 values}}
  %dict = lamina.dict [](%n) : (i64) -> !lamina.unknown
  return
}

// -----

func.func @dict_repeats_a_key(%n: i64) {
  // expected-error @below {{one distinct key for each of its 2 values}}
  %dict = lamina.dict [1, 1](%n, %n) : (i64, i64) -> !lamina.unknown
  return
}

// -----

func.func @dict_of_other_keys(%n: i64) {
  // expected-error @below {{builds '!lamina.dict<[1] -> i64>'}}
  // expected-error @below {{failed to infer returned types}}
  %dict = lamina.dict [1](%n) : (i64) -> !lamina.dict<[2] -> i64>
  return
}

// -----

func.func @dict_type_lacks_a_value() {
  // expected-error @below {{got 1 keys and 0 values}}
  %dict = lamina.dict []() : () -> !lamina.dict<[1]>
  return
}

// -----

func.func @slice_with_no_step() {
  // expected-error @below {{step cannot be zero}}
  %slice = lamina.slice {step = 0}
  return
}

// -----

func.func @reading_from_a_number(%n: i64) {
  // expected-error @below {{is not subscriptable}}
  %item = lamina.getitem %n[%n] : (i64, i64) -> !lamina.unknown
  return
}

// -----

func.func @writing_to_a_tuple(%tuple: tuple<i64>, %n: i64) {
  // expected-error @below {{does not support item assignment}}
  %after = lamina.setitem %tuple[%n] = %n : (tuple<i64>, i64, i64) -> !lamina.unknown
  return
}

// -----

func.func @list_turns_into_a_tuple(%list: !lamina.list<i64>, %n: i64) {
  // expected-error @below {{keeps the kind of its container}}
  %after = lamina.setitem %list[%n] = %n : (!lamina.list<i64>, i64, i64) -> tuple<i64>
  return
}

// -----

func.func @safepoint_without_an_output(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @below {{needs an output and an order for each of its values}}
  lamina.safepoint(%x) into [] in [[0]] : tensor<2xf32>
  return %x : tensor<2xf32>
}

// -----

func.func @safepoint_past_the_outputs(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @below {{stores in output 1 of a graph that has 1}}
  lamina.safepoint(%x) into [1] in [[0]] : tensor<2xf32>
  return %x : tensor<2xf32>
}

// -----

func.func @safepoint_with_another_rank(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @below {{must order each dimension of a value once}}
  lamina.safepoint(%x) into [0] in [[0, 1]] : tensor<2xf32>
  return %x : tensor<2xf32>
}

// -----

// expected-error @below {{one entry in `sizes` for each of its 2 dynamic sizes, but got 1}}
func.func private @too_few_sizes(tensor<?x?xf32, #lamina.tensor<sizes = ["s0"]>>)

// -----

// expected-error @below {{but got 'tpu'}}
func.func private @no_such_device(tensor<f32, #lamina.tensor<device = "tpu">>)

// -----

// expected-error @below {{s0 +}}
func.func private @malformed_size(tensor<?xf32, #lamina.tensor<sizes = ["s0 +"]>>)

// -----

// expected-error @below {{expected `device` or `sizes`, once each, but got color}}
func.func private @no_such_field(tensor<f32, #lamina.tensor<color = "red">>)
