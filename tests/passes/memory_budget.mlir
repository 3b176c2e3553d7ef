// RUN: lamina-opt %s --simplify | FileCheck %s --check-prefix=SIMPLIFY
// RUN: lamina-opt %s --merge-matmuls | FileCheck %s --check-prefix=MERGE
// RUN: lamina-opt %s --fuse | FileCheck %s --check-prefix=FUSE

// 1024 bytes.
!x = tensor<16x16xf32>
!s = tensor<f32>
!row = tensor<16xf32>

// SIMPLIFY-LABEL: func @repeated_work_is_shared_if_there_is_room
// SIMPLIFY-COUNT-2: gemm
// SIMPLIFY-NOT:     gemm
// SIMPLIFY:         return
func.func @repeated_work_is_shared_if_there_is_room(%x: !x, %y: !x) -> (!s, !s, !s)
    attributes {lamina.memory_limit = 2500} {
  %0 = lamina.apply gemm(%x, %x) : (!x, !x) -> !x
  %1 = lamina.apply sum(%0) {dims = [0, 1], keepdim = 0} : (!x) -> !s
  %2 = lamina.apply gemm(%y, %y) : (!x, !x) -> !x
  %3 = lamina.apply sum(%2) {dims = [0, 1], keepdim = 0} : (!x) -> !s
  %4 = lamina.apply gemm(%x, %x) : (!x, !x) -> !x
  %5 = lamina.apply amax(%4) {dims = [0, 1], keepdim = 0} : (!x) -> !s
  return %1, %3, %5 : !s, !s, !s
}

// SIMPLIFY-LABEL: func @and_is_done_again_if_there_is_none
// SIMPLIFY-COUNT-3: gemm
func.func @and_is_done_again_if_there_is_none(%x: !x, %y: !x) -> (!s, !s, !s)
    attributes {lamina.memory_limit = 1500} {
  %0 = lamina.apply gemm(%x, %x) : (!x, !x) -> !x
  %1 = lamina.apply sum(%0) {dims = [0, 1], keepdim = 0} : (!x) -> !s
  %2 = lamina.apply gemm(%y, %y) : (!x, !x) -> !x
  %3 = lamina.apply sum(%2) {dims = [0, 1], keepdim = 0} : (!x) -> !s
  %4 = lamina.apply gemm(%x, %x) : (!x, !x) -> !x
  %5 = lamina.apply amax(%4) {dims = [0, 1], keepdim = 0} : (!x) -> !s
  return %1, %3, %5 : !s, !s, !s
}

// SIMPLIFY-LABEL: func @the_copy_of_a_row_lets_its_matrix_go
// SIMPLIFY:         clone
// FUSE-LABEL: func @the_copy_of_a_row_lets_its_matrix_go
// FUSE:         gemm
// FUSE:         clone
// FUSE:         gemm
func.func @the_copy_of_a_row_lets_its_matrix_go(%x: !x, %y: !x) -> !x
    attributes {lamina.memory_limit = 2200} {
  %0 = lamina.apply gemm(%x, %x) : (!x, !x) -> !x
  %1 = lamina.apply view(%0) {sizes = [16], axes = [1], steps = [1], offsets = [3, 0]} : (!x) -> !row
  %2 = lamina.apply clone(%1) : (!row) -> !row
  %3 = lamina.apply gemm(%y, %y) : (!x, !x) -> !x
  %4 = lamina.apply gemm(%3, %y) : (!x, !x) -> !x
  %5 = lamina.apply add(%4, %2) : (!x, !row) -> !x
  return %5 : !x
}

// FUSE-LABEL: func @a_running_sum_does_not_keep_its_terms
// FUSE-COUNT-2: gemm
// FUSE:         lamina.fusion
// FUSE:         gemm
func.func @a_running_sum_does_not_keep_its_terms(%x: !x, %y: !x) -> !x
    attributes {lamina.memory_limit = 2500} {
  %0 = lamina.apply gemm(%x, %x) : (!x, !x) -> !x
  %1 = lamina.apply gemm(%x, %y) : (!x, !x) -> !x
  %2 = lamina.apply add(%0, %1) : (!x, !x) -> !x
  %3 = lamina.apply gemm(%y, %y) : (!x, !x) -> !x
  %4 = lamina.apply add(%2, %3) : (!x, !x) -> !x
  return %4 : !x
}

// FUSE-LABEL: func @a_sibling_does_not_move_up
// FUSE:         sin
// FUSE:         gemm
// FUSE:         cos
func.func @a_sibling_does_not_move_up(%x: !x, %y: tensor<16x1xf32>) -> (tensor<16x1xf32>, tensor<16x1xf32>)
    attributes {lamina.memory_limit = 1500} {
  %0 = lamina.apply sin(%x) : (!x) -> !x
  %1 = lamina.apply gemm(%0, %y) : (!x, tensor<16x1xf32>) -> tensor<16x1xf32>
  %2 = lamina.apply cos(%x) : (!x) -> !x
  %3 = lamina.apply gemm(%2, %y) : (!x, tensor<16x1xf32>) -> tensor<16x1xf32>
  return %1, %3 : tensor<16x1xf32>, tensor<16x1xf32>
}

!left = tensor<16x2xf32>
!right = tensor<2x16xf32>

// MERGE-LABEL: func @products_are_joined_in_batches_that_fit
// MERGE:         gemm({{.*}} : (tensor<16x6xf32>, tensor<6x16xf32>)
// MERGE:         gemm({{.*}} : (tensor<16x2xf32>, tensor<2x16xf32>)
func.func @products_are_joined_in_batches_that_fit(%a: !left, %b: !right, %c: !left, %d: !right) -> !x
    attributes {lamina.memory_limit = 3000} {
  %0 = lamina.apply gemm(%a, %b) : (!left, !right) -> !x
  %1 = lamina.apply gemm(%a, %d) : (!left, !right) -> !x
  %2 = lamina.apply add(%0, %1) : (!x, !x) -> !x
  %3 = lamina.apply gemm(%c, %b) : (!left, !right) -> !x
  %4 = lamina.apply add(%2, %3) : (!x, !x) -> !x
  %5 = lamina.apply gemm(%c, %d) : (!left, !right) -> !x
  %6 = lamina.apply add(%4, %5) : (!x, !x) -> !x
  return %6 : !x
}
