// RUN: lamina-opt %s --isolate-reads | FileCheck %s

!x = tensor<8x8xf32>
!row = tensor<8xf32>

// CHECK-LABEL: func @a_row_is_copied_before_its_matrix_is_written
// CHECK:         %[[ROW:.*]] = lamina.apply clone
// CHECK-NEXT:    view_update
// CHECK-NEXT:    add(%{{.*}}, %[[ROW]])
func.func @a_row_is_copied_before_its_matrix_is_written(%x: !x, %new: !row) -> !x {
  %0 = lamina.apply exp(%x) : (!x) -> !x
  %1 = lamina.apply view_update(%0, %new) {sizes = [8], axes = [1], steps = [1], offsets = [3, 0]} : (!x, !row) -> !x
  %2 = lamina.apply view(%0) {sizes = [8], axes = [1], steps = [1], offsets = [3, 0]} : (!x) -> !row
  %3 = lamina.apply add(%1, %2) : (!x, !row) -> !x
  return %3 : !x
}

// CHECK-LABEL: func @a_broadcast_row_is_copied_once
// CHECK:         clone(%{{.*}} -> tensor<1x8xf32>
func.func @a_broadcast_row_is_copied_once(%x: !x, %new: !row) -> !x {
  %0 = lamina.apply exp(%x) : (!x) -> !x
  %1 = lamina.apply view(%0) {sizes = [8, 8], axes = [-1, 1], steps = [0, 1], offsets = [3, 0]} : (!x) -> !x
  %2 = lamina.apply view_update(%0, %new) {sizes = [8], axes = [1], steps = [1], offsets = [3, 0]} : (!x, !row) -> !x
  %3 = lamina.apply add(%2, %1) : (!x, !x) -> !x
  return %3 : !x
}

// CHECK-LABEL: func @a_matrix_that_is_needed_whole_is_left_to_the_plan
// CHECK-NOT:     clone
func.func @a_matrix_that_is_needed_whole_is_left_to_the_plan(%x: !x, %new: !row) -> !x {
  %0 = lamina.apply exp(%x) : (!x) -> !x
  %1 = lamina.apply view_update(%0, %new) {sizes = [8], axes = [1], steps = [1], offsets = [3, 0]} : (!x, !row) -> !x
  %2 = lamina.apply add(%1, %0) : (!x, !x) -> !x
  return %2 : !x
}
