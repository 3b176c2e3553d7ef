// RUN: lamina-opt %s --infer-types --decompose --lower-complex | FileCheck %s

!u = !lamina.unknown
!z = tensor<4xcomplex<f32>>

// CHECK-LABEL: func @parts_are_never_stored
// CHECK-NOT:     {{complex|view_update}}
// CHECK:         apply hypot(%arg0, %arg1)
func.func @parts_are_never_stored(%a: tensor<4xf32>, %b: tensor<4xf32>) -> !u {
  %z = lamina.apply complex(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> !u
  %size = lamina.apply abs(%z) : (!u) -> !u
  return %size : !u
}

// CHECK-LABEL: func @a_boundary_keeps_its_memory
// CHECK-SAME:    tensor<4x2xf32> {lamina.complex, lamina.strides = [6, 1]}
// CHECK-SAME:    -> (tensor<4x2xf32> {lamina.complex})
// CHECK:         %[[REAL:.+]] = lamina.apply view(%arg0) {{.*}}offsets = [0, 0]
// CHECK:         %[[NEGATED:.+]] = lamina.apply neg(%[[REAL]])
// CHECK:         view_update({{.*}}, %[[NEGATED]]) {{.*}}offsets = [0, 0]
// CHECK:         view_update({{.*}}offsets = [0, 1]
func.func @a_boundary_keeps_its_memory(%z: !z {lamina.strides = [3]}) -> !u {
  %negated = lamina.apply neg(%z) : (!z) -> !u
  return %negated : !u
}

// CHECK-LABEL: func @views_of_pairs_copy_nothing
// CHECK-NEXT:    return %arg0
func.func @views_of_pairs_copy_nothing(%pairs: tensor<4x2xf32>) -> !u {
  %z = lamina.apply view_as_complex(%pairs) : (tensor<4x2xf32>) -> !u
  %again = lamina.apply view_as_real(%z) : (!u) -> !u
  return %again : !u
}

// CHECK-LABEL: func @a_view_of_one_part_reads_that_part
// CHECK-NEXT:    return %arg1
func.func @a_view_of_one_part_reads_that_part(%a: tensor<4xf32>, %b: tensor<4xf32>) -> !u {
  %z = lamina.apply complex(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> !u
  %pairs = lamina.apply view_as_real(%z) : (!u) -> !u
  %imag = lamina.apply view(%pairs) {axes = [0], offsets = [0, 1], sizes = [4], steps = [1]} : (!u) -> !u
  return %imag : !u
}

// CHECK-LABEL: func @a_scatter_moves_whole_pairs
// CHECK:         scatter(%arg0, %arg1, {{.*}}axes = [-1, 1]
// CHECK-NEXT:    return
func.func @a_scatter_moves_whole_pairs(%table: !z, %values: !z, %at: tensor<4xi64>) -> !u {
  %new = lamina.apply scatter(%table, %values, %at) {accumulate = 0, axes = [-1]} : (!z, !z, tensor<4xi64>) -> !u
  return %new : !u
}

// CHECK-LABEL: func @a_loop_carries_pairs
// CHECK:         lamina.while
// CHECK-NEXT:    tensor<i1>, %{{.+}}: tensor<4x2xf32>
// CHECK-NOT:     complex<
func.func @a_loop_carries_pairs(%go: tensor<i1>, %z: !z) -> !u {
  %last:2 = lamina.while(%go, %z) {
  ^bb0(%again: tensor<i1>, %current: !z):
    %next = lamina.apply square(%current) : (!z) -> !u
    lamina.yield %again, %next : tensor<i1>, !u
  } : (tensor<i1>, !z) -> (!u, !u)
  return %last#1 : !u
}

// CHECK-LABEL: func @a_host_op_is_told_which_tensors_are_pairs
// CHECK:         lamina.host_call det(%arg0) {{.*}}pairs = array<i64: 0, 1, 3>
// CHECK-SAME:    (tensor<4x4x2xf32>) -> (tensor<2xf32>, tensor<f32>, tensor<2xf32>)
func.func @a_host_op_is_told_which_tensors_are_pairs(%a: tensor<4x4xcomplex<f32>>) -> !u {
  %det:3 = lamina.apply det(%a) : (tensor<4x4xcomplex<f32>>) -> (!u, !u, !u)
  return %det#0 : !u
}
