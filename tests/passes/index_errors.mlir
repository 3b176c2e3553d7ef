// RUN: lamina-opt %s --infer-types --resolve-indexing --split-input-file --verify-diagnostics

func.func @list_index_out_of_range(%list: !lamina.list<i64, i64>) {
  %index = lamina.constant -3 -> i64
  // expected-error @below {{list index -3 is out of range for length 2}}
  %item = lamina.getitem %list[%index] : (!lamina.list<i64, i64>, i64) -> !lamina.unknown
  return
}

// -----

func.func @assignment_does_not_append(%list: !lamina.list<i64, i64>) {
  %index = lamina.constant 2 -> i64
  // expected-error @below {{list index 2 is out of range for length 2}}
  %after = lamina.setitem %list[%index] = %index : (!lamina.list<i64, i64>, i64, i64) -> !lamina.unknown
  return
}

// -----

func.func @float_is_no_position(%tuple: tuple<i64>, %index: f64) {
  // expected-error @below {{tuple indices must be integers or slices}}
  %item = lamina.getitem %tuple[%index] : (tuple<i64>, f64) -> !lamina.unknown
  return
}

// -----

func.func @float_tensor_is_no_position(%list: !lamina.list<i64, i64>, %index: tensor<f32>) {
  // expected-error @below {{list indices must be integers or slices}}
  %item = lamina.getitem %list[%index] : (!lamina.list<i64, i64>, tensor<f32>) -> !lamina.unknown
  return
}

// -----

func.func @tuple_is_read_only(%n: i64) {
  %tuple = lamina.tuple(%n) : (i64) -> !lamina.unknown
  // expected-error @below {{'tuple' object does not support item assignment}}
  %after = lamina.setitem %tuple[%n] = %n : (!lamina.unknown, i64, i64) -> !lamina.unknown
  return
}

// -----

func.func @number_into_a_list_slice(%list: !lamina.list<i64, i64>, %n: i64) {
  %slice = lamina.slice
  // expected-error @below {{can only assign an iterable}}
  %after = lamina.setitem %list[%slice] = %n : (!lamina.list<i64, i64>, !lamina.slice, i64) -> !lamina.unknown
  return
}

// -----

func.func @scalar_tensor_into_a_list_slice(%list: !lamina.list<i64, i64>, %x: tensor<f32>) {
  %slice = lamina.slice
  // expected-error @below {{can only assign an iterable}}
  %after = lamina.setitem %list[%slice] = %x : (!lamina.list<i64, i64>, !lamina.slice, tensor<f32>) -> !lamina.unknown
  return
}

// -----

func.func @extended_slice_keeps_its_length(%list: !lamina.list<i64, i64>) {
  %slice = lamina.slice {step = 2}
  // expected-error @below {{sequence of size 2 to extended slice of size 1}}
  %after = lamina.setitem %list[%slice] = %list : (!lamina.list<i64, i64>, !lamina.slice, !lamina.list<i64, i64>) -> !lamina.unknown
  return
}

// -----

func.func @missing_key(%dict: !lamina.dict<[1] -> i64>) {
  %key = lamina.constant 2 -> i64
  // expected-error @below {{no such key}}
  %item = lamina.getitem %dict[%key] : (!lamina.dict<[1] -> i64>, i64) -> !lamina.unknown
  return
}

// -----

func.func @number_is_not_subscriptable(%list: !lamina.list<i64, i64>) {
  %index = lamina.constant 0 -> i64
  %number = lamina.getitem %list[%index] : (!lamina.list<i64, i64>, i64) -> !lamina.unknown
  // expected-error @below {{not subscriptable}}
  %item = lamina.getitem %number[%index] : (!lamina.unknown, i64) -> !lamina.unknown
  return
}

// -----

func.func @tensor_index_out_of_range(%x: tensor<4xf32>) {
  %index = lamina.constant 4 -> i64
  // expected-error @below {{index 4 is out of bounds for dimension 0 with size 4}}
  %item = lamina.getitem %x[%index] : (tensor<4xf32>, i64) -> !lamina.unknown
  return
}

// -----

func.func @too_many_indices(%x: tensor<f32>) {
  %slice = lamina.slice
  // expected-error @below {{too many indices}}
  %item = lamina.getitem %x[%slice] : (tensor<f32>, !lamina.slice) -> !lamina.unknown
  return
}

// -----

func.func @tensor_slice_cannot_reverse(%x: tensor<4xf32>) {
  %slice = lamina.slice {step = -1}
  // expected-error @below {{step must be greater than zero}}
  %item = lamina.getitem %x[%slice] : (tensor<4xf32>, !lamina.slice) -> !lamina.unknown
  return
}

// -----

func.func @float_tensor_is_no_index(%x: tensor<4xf32>) {
  // expected-error @below {{must be integers or bools}}
  %item = lamina.getitem %x[%x] : (tensor<4xf32>, tensor<4xf32>) -> !lamina.unknown
  return
}

// -----

func.func @mask_of_another_shape(%x: tensor<4xf32>, %mask: tensor<3xi1>) {
  // expected-error @below {{a mask of shape [3] does not match [4]}}
  %item = lamina.getitem %x[%mask] : (tensor<4xf32>, tensor<3xi1>) -> !lamina.unknown
  return
}

// -----

func.func @ragged_list(%x: tensor<4xf32>, %n: i64) {
  %row = lamina.list(%n) : (i64) -> !lamina.unknown
  %index = lamina.list(%row, %n) : (!lamina.unknown, i64) -> !lamina.unknown
  // expected-error @below {{must have one shape}}
  %item = lamina.getitem %x[%index] : (tensor<4xf32>, !lamina.unknown) -> !lamina.unknown
  return
}

// -----

func.func @value_does_not_broadcast(%x: tensor<4xf32>) {
  %slice = lamina.slice {stop = 3}
  // expected-error @below {{cannot be broadcast to the indexed shape [3]}}
  %after = lamina.setitem %x[%slice] = %x : (tensor<4xf32>, !lamina.slice, tensor<4xf32>) -> !lamina.unknown
  return
}

// -----

func.func @declared_type_is_wrong(%list: !lamina.list<i64, i64>) {
  %index = lamina.constant 0 -> i64
  // expected-error @below {{differs from the inferred one}}
  %item = lamina.getitem %list[%index] : (!lamina.list<i64, i64>, i64) -> f64
  return
}

// -----

func.func @mask_needs_a_declared_size(%x: tensor<4xf32>, %mask: tensor<4xi1>) {
  // expected-error @below {{getitem: the result's type depends on data; declare it}}
  %selected = lamina.getitem %x[%mask] : (tensor<4xf32>, tensor<4xi1>) -> !lamina.unknown
  return
}

// -----

func.func @traced_index_among_types_needs_a_declared_one(%n: i64, %real: f64, %index: tensor<i64>) {
  %pair = lamina.tuple(%n, %real) : (i64, f64) -> tuple<i64, f64>
  // expected-error @below {{getitem: the result's type depends on data; declare it}}
  %item = lamina.getitem %pair[%index] : (tuple<i64, f64>, tensor<i64>) -> !lamina.unknown
  return
}

// -----

func.func @container_argument_must_be_flattened(%list: !lamina.list<i64>) {
  %index = lamina.constant 0 -> i64
  // expected-error @below {{must be built in the graph}}
  %item = lamina.getitem %list[%index] : (!lamina.list<i64>, i64) -> !lamina.unknown
  return
}
