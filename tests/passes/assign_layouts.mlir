// RUN: lamina-opt %s --assign-layouts | FileCheck %s

!matrix = tensor<4x6xf32>
!images = tensor<2x2x2x2xf32>

// CHECK-LABEL: func @convolution_and_what_follows_are_channels_last
// CHECK-NEXT:    convolution({{.*}}lamina.order = [0, 2, 3, 1]
// CHECK-NEXT:    add({{.*}}lamina.order = [0, 2, 3, 1]
func.func @convolution_and_what_follows_are_channels_last(%x: !images, %weight: tensor<2x2x1x1xf32>) {
  %0 = lamina.apply convolution(%x, %weight) {stride = [1, 1], padding = [0, 0], dilation = [1, 1], groups = 1}
      : (!images, tensor<2x2x1x1xf32>) -> !images
  %1 = lamina.apply add(%x, %0) : (!images, !images) -> !images
  return
}

// CHECK-LABEL: func @an_output_is_laid_out_as_the_caller_wants
// CHECK-NEXT:    exp(%arg0) attributes {lamina.order = [1, 0]}
func.func @an_output_is_laid_out_as_the_caller_wants(%x: !matrix) -> (!matrix {lamina.order = [1, 0]}) {
  %0 = lamina.apply exp(%x) : (!matrix) -> !matrix
  return %0 : !matrix
}

// CHECK-LABEL: func @a_free_output_takes_the_order_that_suits
// CHECK-SAME:    -> (tensor<4x6xf32> {lamina.order = [1, 0]})
func.func @a_free_output_takes_the_order_that_suits(%x: !matrix {lamina.order = [1, 0]})
    -> (!matrix {lamina.any_order}) {
  %0 = lamina.apply exp(%x) : (!matrix) -> !matrix
  return %0 : !matrix
}

// CHECK-LABEL: func @a_broadcast_operand_has_no_say
// CHECK-NEXT:    add(%arg0, %arg1) :
func.func @a_broadcast_operand_has_no_say(
    %repeated: !matrix {lamina.order = [1, 0], lamina.strides = [1, 0]}, %x: !matrix) {
  %0 = lamina.apply add(%repeated, %x) : (!matrix, !matrix) -> !matrix
  return
}

// CHECK-LABEL: func @order_follows_a_transpose
// CHECK:         exp({{.*}}lamina.order = [1, 0]
func.func @order_follows_a_transpose(%x: !matrix) {
  %0 = lamina.apply view(%x) {sizes = [6, 4], axes = [1, 0], steps = [1, 1], offsets = [0, 0]}
      : (!matrix) -> tensor<6x4xf32>
  %1 = lamina.apply exp(%0) : (tensor<6x4xf32>) -> tensor<6x4xf32>
  return
}

// CHECK-LABEL: func @reduction_keeps_the_order_of_the_rest
// CHECK-NEXT:    sum({{.*}}lamina.order = [0, 2, 1]
func.func @reduction_keeps_the_order_of_the_rest(%x: !images {lamina.order = [0, 2, 3, 1]}) {
  %0 = lamina.apply sum(%x) {dims = [3], keepdim = 0} : (!images) -> tensor<2x2x2xf32>
  return
}

// CHECK-LABEL: func @reshape_across_a_transpose_needs_a_copy
// CHECK-NEXT:    %[[COPY:.+]] = lamina.apply clone(%arg0) :
// CHECK-NEXT:    reshape(%[[COPY]])
func.func @reshape_across_a_transpose_needs_a_copy(%x: !matrix {lamina.order = [1, 0]}) {
  %0 = lamina.apply reshape(%x) {shape = [24]} : (!matrix) -> tensor<24xf32>
  return
}

// CHECK-LABEL: func @merging_pixels_keeps_channels_last
// CHECK-NEXT:    reshape(%arg0) {{.*}}lamina.order = [0, 2, 1]
func.func @merging_pixels_keeps_channels_last(%x: !images {lamina.order = [0, 2, 3, 1]}) {
  %0 = lamina.apply reshape(%x) {shape = [2, 2, 4]} : (!images) -> tensor<2x2x4xf32>
  return
}

// CHECK-LABEL: func @a_new_base_suits_what_is_written_to_it
// CHECK-NEXT:    empty({{.*}}lamina.order = [0, 2, 3, 1]
func.func @a_new_base_suits_what_is_written_to_it(%x: !images {lamina.order = [0, 2, 3, 1]}) {
  %0 = lamina.apply empty() {shape = [2, 5, 2, 2], dtype = "f32", device = "cpu"} : () -> tensor<2x5x2x2xf32>
  %1 = lamina.apply view_update(%0, %x)
      {sizes = [2, 2, 2, 2], axes = [0, 1, 2, 3], steps = [1, 1, 1, 1], offsets = [0, 3, 0, 0]}
      : (tensor<2x5x2x2xf32>, !images) -> tensor<2x5x2x2xf32>
  return
}

!square = tensor<4x4xf32>

// CHECK-LABEL: func @a_matrix_of_many_products_is_transposed_once
// CHECK-NEXT:    %[[ROWS:.*]] = lamina.apply clone(%arg1)
// CHECK-COUNT-4: gemm(%{{.*}}, %[[ROWS]])
func.func @a_matrix_of_many_products_is_transposed_once(%x: !square, %w: !square {lamina.order = [1, 0]}) {
  %0 = lamina.apply gemm(%x, %w) : (!square, !square) -> !square
  %1 = lamina.apply gemm(%0, %w) : (!square, !square) -> !square
  %2 = lamina.apply gemm(%1, %w) : (!square, !square) -> !square
  %3 = lamina.apply gemm(%2, %w) : (!square, !square) -> !square
  return
}
