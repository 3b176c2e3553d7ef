// RUN: lamina-opt %s --merge-matmuls | FileCheck %s

!left = tensor<8x2xf32>
!right = tensor<2x8xf32>
!square = tensor<8x8xf32>

// CHECK-LABEL: func @thin_products_become_one
// CHECK-NOT:     gemm
// CHECK:         %[[ALL:.*]] = lamina.apply gemm({{.*}} : (tensor<8x6xf32>, tensor<6x8xf32>)
// CHECK-NEXT:    %[[SUM:.*]] = lamina.apply add(%arg4, %[[ALL]])
// CHECK-NEXT:    return %[[SUM]]
func.func @thin_products_become_one(%a: !left, %b: !right, %c: !left, %d: !right, %rest: !square) -> !square {
  %0 = lamina.apply gemm(%a, %b) : (!left, !right) -> !square
  %1 = lamina.apply add(%rest, %0) : (!square, !square) -> !square
  %2 = lamina.apply gemm(%c, %d) : (!left, !right) -> !square
  %3 = lamina.apply add(%1, %2) : (!square, !square) -> !square
  %4 = lamina.apply gemm(%a, %d) : (!left, !right) -> !square
  %5 = lamina.apply add(%3, %4) : (!square, !square) -> !square
  return %5 : !square
}

// CHECK-LABEL: func @a_sum_that_is_used_ends_the_chain
// CHECK-COUNT-3: gemm
func.func @a_sum_that_is_used_ends_the_chain(%a: !left, %b: !right, %c: !left, %d: !right) -> (!square, !square) {
  %0 = lamina.apply gemm(%a, %b) : (!left, !right) -> !square
  %1 = lamina.apply gemm(%c, %d) : (!left, !right) -> !square
  %2 = lamina.apply add(%0, %1) : (!square, !square) -> !square
  %3 = lamina.apply gemm(%a, %d) : (!left, !right) -> !square
  %4 = lamina.apply add(%2, %3) : (!square, !square) -> !square
  return %2, %4 : !square, !square
}

!small = tensor<2x2xf32>

// CHECK-LABEL: func @deep_products_are_not_worth_copying
// CHECK-COUNT-3: gemm
func.func @deep_products_are_not_worth_copying(%a: !right, %b: !left, %c: !right, %d: !left) -> !small {
  %0 = lamina.apply gemm(%a, %b) : (!right, !left) -> !small
  %1 = lamina.apply gemm(%c, %d) : (!right, !left) -> !small
  %2 = lamina.apply add(%0, %1) : (!small, !small) -> !small
  %3 = lamina.apply gemm(%a, %d) : (!right, !left) -> !small
  %4 = lamina.apply add(%2, %3) : (!small, !small) -> !small
  return %4 : !small
}
