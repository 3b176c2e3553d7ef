// RUN: lamina-opt %s --infer-types --simplify | FileCheck %s

!u = !lamina.unknown
!x = tensor<4x6xf32>

// CHECK-LABEL: func @copies_go
// CHECK-NEXT:    return %arg0
func.func @copies_go(%x: !x) -> !u {
  %0 = lamina.apply clone(%x) : (!x) -> !u
  %1 = lamina.apply cast(%0) {dtype = "f32"} : (!u) -> !u
  %2 = lamina.apply transfer(%1) {device = "cpu"} : (!u) -> !u
  return %2 : !u
}

// CHECK-LABEL: func @rounding_through_half_stays
// CHECK-NEXT:    cast(%arg0) {dtype = "f16"}
// CHECK-NEXT:    cast(%{{.+}}) {dtype = "f32"}
func.func @rounding_through_half_stays(%x: !x) -> !u {
  %0 = lamina.apply cast(%x) {dtype = "f16"} : (!x) -> !u
  %1 = lamina.apply cast(%0) {dtype = "f32"} : (!u) -> !u
  return %1 : !u
}

// CHECK-LABEL: func @factors_of_one_go
// CHECK-NEXT:    return %arg0
func.func @factors_of_one_go(%x: !x) -> !u {
  %one = lamina.constant 1 -> i64
  %0 = lamina.apply mul(%one, %x) : (i64, !x) -> !u
  %1 = lamina.apply div(%0, %one) : (!u, i64) -> !u
  return %1 : !u
}

// CHECK-LABEL: func @factor_of_one_that_promotes_stays
// CHECK:         apply mul(
func.func @factor_of_one_that_promotes_stays(%x: tensor<4xi64>) -> !u {
  %one = lamina.constant 1.0 -> f64
  %0 = lamina.apply mul(%x, %one) : (tensor<4xi64>, f64) -> !u
  return %0 : !u
}

// Adding zero turns -0 into 0.
// CHECK-LABEL: func @adding_zero_stays
// CHECK:         apply add(
func.func @adding_zero_stays(%x: !x) -> !u {
  %zero = lamina.constant 0.0 -> f64
  %0 = lamina.apply add(%x, %zero) : (!x, f64) -> !u
  return %0 : !u
}

// CHECK-LABEL: func @repeated_ops_are_shared
// CHECK-NEXT:    %[[EXP:.+]] = lamina.apply exp(%arg0)
// CHECK-NEXT:    return %[[EXP]], %[[EXP]]
func.func @repeated_ops_are_shared(%x: !x) -> (!u, !u) {
  %0 = lamina.apply exp(%x) : (!x) -> !u
  %1 = lamina.apply exp(%x) : (!x) -> !u
  return %0, %1 : !u, !u
}

// CHECK-LABEL: func @other_settings_are_not_shared
// CHECK-COUNT-2: apply sum(
func.func @other_settings_are_not_shared(%x: tensor<4x4xf32>) -> (!u, !u) {
  %0 = lamina.apply sum(%x) {dims = [0], keepdim = 0} : (tensor<4x4xf32>) -> !u
  %1 = lamina.apply sum(%x) {dims = [1], keepdim = 0} : (tensor<4x4xf32>) -> !u
  return %0, %1 : !u, !u
}

// CHECK-LABEL: func @dead_code_goes_but_a_check_stays
// CHECK-NEXT:    apply check(
// CHECK-NEXT:    return
func.func @dead_code_goes_but_a_check_stays(%holds: tensor<i1>, %n: i64) {
  %0 = lamina.apply clone(%holds) : (tensor<i1>) -> !u
  %1 = lamina.apply exp(%0) : (!u) -> !u
  lamina.apply check(%0, %n, %n) {kind = 0, message = "no"} : (!u, i64, i64) -> ()
  return
}

// CHECK-LABEL: func @views_merge
// CHECK-NEXT:    %[[VIEW:.+]] = lamina.apply view(%arg0) {axes = [0], offsets = [7], sizes = [2], steps = [6]}
// CHECK-NEXT:    return %[[VIEW]]
func.func @views_merge(%x: tensor<20xf32>) -> !u {
  %0 = lamina.apply view(%x) {sizes = [9], axes = [0], steps = [2], offsets = [1]} : (tensor<20xf32>) -> !u
  %1 = lamina.apply view(%0) {sizes = [2], axes = [0], steps = [3], offsets = [3]} : (!u) -> !u
  return %1 : !u
}

// CHECK-LABEL: func @transposes_cancel
// CHECK-NEXT:    return %arg0
func.func @transposes_cancel(%x: !x) -> !u {
  %0 = lamina.apply view(%x) {sizes = [6, 4], axes = [1, 0], steps = [1, 1], offsets = [0, 0]} : (!x) -> !u
  %1 = lamina.apply view(%0) {sizes = [4, 6], axes = [1, 0], steps = [1, 1], offsets = [0, 0]} : (!u) -> !u
  return %1 : !u
}

// CHECK-LABEL: func @reshape_that_splits_is_a_view
// CHECK-NEXT:    view(%arg0) {axes = [0, 1, 1], offsets = [0, 0], sizes = [4, 2, 3], steps = [1, 3, 1]}
func.func @reshape_that_splits_is_a_view(%x: !x) -> !u {
  %0 = lamina.apply reshape(%x) {shape = [4, 2, 3]} : (!x) -> !u
  return %0 : !u
}

// CHECK-LABEL: func @reshapes_merge
// CHECK-NEXT:    reshape(%arg0) {shape = [24]}
func.func @reshapes_merge(%x: !x) -> !u {
  %0 = lamina.apply reshape(%x) {shape = [3, 8]} : (!x) -> !u
  %1 = lamina.apply reshape(%0) {shape = [24]} : (!u) -> !u
  return %1 : !u
}

// CHECK-LABEL: func @rearranged_fill_is_a_fill
// CHECK-NEXT:    full(%arg0) {{.*}}shape = [24]
func.func @rearranged_fill_is_a_fill(%value: f64) -> !u {
  %0 = lamina.apply full(%value) {shape = [4, 6], dtype = "f32", device = "cpu"} : (f64) -> !u
  %1 = lamina.apply reshape(%0) {shape = [24]} : (!u) -> !u
  return %1 : !u
}

// CHECK-LABEL: func @empty_result_needs_no_work
// CHECK-NEXT:    %[[EMPTY:.+]] = lamina.apply empty()
// CHECK-NEXT:    return %[[EMPTY]]
func.func @empty_result_needs_no_work(%x: tensor<0x3xf32>) -> !u {
  %0 = lamina.apply exp(%x) : (tensor<0x3xf32>) -> !u
  return %0 : !u
}

// CHECK-LABEL: func @product_of_nothing_is_one
// CHECK-NEXT:    %[[ONE:.+]] = lamina.constant 1
// CHECK-NEXT:    full(%[[ONE]]) {{.*}}shape = [3]
func.func @product_of_nothing_is_one(%x: tensor<0x3xf32>) -> !u {
  %0 = lamina.apply prod(%x) {dims = [0], keepdim = 0} : (tensor<0x3xf32>) -> !u
  return %0 : !u
}

// CHECK-LABEL: func @reduction_of_one_element_is_a_view
// CHECK-NEXT:    view(%arg0) {axes = [1]
func.func @reduction_of_one_element_is_a_view(%x: tensor<1x3xf32>) -> !u {
  %0 = lamina.apply amax(%x) {dims = [0], keepdim = 0} : (tensor<1x3xf32>) -> !u
  return %0 : !u
}

// CHECK-LABEL: func @update_of_everything_ignores_its_base
// CHECK-NEXT:    view(%arg1) {axes = [1, 0]
func.func @update_of_everything_ignores_its_base(%x: !x, %value: tensor<6x4xf32>) -> !u {
  %0 = lamina.apply view_update(%x, %value) {sizes = [6, 4], axes = [1, 0], steps = [1, 1], offsets = [0, 0]}
      : (!x, tensor<6x4xf32>) -> !u
  return %0 : !u
}

// CHECK-LABEL: func @update_of_nothing_is_its_base
// CHECK-NEXT:    return %arg0
func.func @update_of_nothing_is_its_base(%x: tensor<4xf32>, %value: tensor<0xf32>) -> !u {
  %0 = lamina.apply view_update(%x, %value) {sizes = [0], axes = [0], steps = [1], offsets = [2]}
      : (tensor<4xf32>, tensor<0xf32>) -> !u
  return %0 : !u
}

// CHECK-LABEL: func @static_size_is_a_constant
// CHECK-NEXT:    lamina.constant 5 : i64
func.func @static_size_is_a_constant() -> !u {
  %0 = lamina.apply size() {value = [5]} : () -> !u
  return %0 : !u
}

// CHECK-LABEL: func @a_scatter_into_a_view_writes_to_the_whole
// CHECK-NEXT:    lamina.apply view_scatter(%arg0, %arg1, %arg2)
// CHECK-NEXT:    return
func.func @a_scatter_into_a_view_writes_to_the_whole(%x: tensor<4x8xf32>, %new: tensor<2xf32>,
    %at: tensor<2xi64>) -> tensor<4x8xf32> {
  %0 = lamina.apply view(%x) {sizes = [8], axes = [1], steps = [1], offsets = [3, 0]} : (tensor<4x8xf32>) -> tensor<8xf32>
  %1 = lamina.apply scatter(%0, %new, %at) {axes = [-1], accumulate = 0} : (tensor<8xf32>, tensor<2xf32>, tensor<2xi64>) -> tensor<8xf32>
  %2 = lamina.apply view_update(%x, %1) {sizes = [8], axes = [1], steps = [1], offsets = [3, 0]} : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  return %2 : tensor<4x8xf32>
}
