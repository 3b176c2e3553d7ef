// RUN: lamina-opt %s --fuse-casts | FileCheck %s

!weight = tensor<4x4xf32>
!half = tensor<4x4xbf16>

// CHECK-LABEL: func @a_product_casts_its_own_weight_and_bias
// CHECK-NEXT:    casting_gemm(%arg0, %arg1, %arg2)
// CHECK-NEXT:    return
func.func @a_product_casts_its_own_weight_and_bias(%x: !half, %w: !weight, %b: tensor<4xf32>) -> !half {
  %weight = lamina.apply cast(%w) {dtype = "bf16"} : (!weight) -> !half
  %bias = lamina.apply cast(%b) {dtype = "bf16"} : (tensor<4xf32>) -> tensor<4xbf16>
  %y = lamina.apply gemm(%x, %weight, %bias) : (!half, !half, tensor<4xbf16>) -> !half
  return %y : !half
}

// CHECK-LABEL: func @a_computed_weight_is_cast_by_the_kernel_that_computes_it
// CHECK:         %[[WEIGHT:.+]] = lamina.apply cast(
// CHECK-NEXT:    apply gemm(%arg0, %[[WEIGHT]])
func.func @a_computed_weight_is_cast_by_the_kernel_that_computes_it(%x: !half, %w: !weight) -> !half {
  %squared = lamina.apply mul(%w, %w) : (!weight, !weight) -> !weight
  %weight = lamina.apply cast(%squared) {dtype = "bf16"} : (!weight) -> !half
  %y = lamina.apply gemm(%x, %weight) : (!half, !half) -> !half
  return %y : !half
}

!gpu_weight = tensor<4x4xf32, #lamina.tensor<device = "cuda:0">>
!gpu_half = tensor<4x4xbf16, #lamina.tensor<device = "cuda:0">>

// CHECK-LABEL: func @a_gpu_keeps_its_cast
// CHECK-NEXT:    apply cast(
// CHECK-NEXT:    apply gemm(
func.func @a_gpu_keeps_its_cast(%x: !gpu_half, %w: !gpu_weight) -> !gpu_half {
  %weight = lamina.apply cast(%w) {dtype = "bf16"} : (!gpu_weight) -> !gpu_half
  %y = lamina.apply gemm(%x, %weight) : (!gpu_half, !gpu_half) -> !gpu_half
  return %y : !gpu_half
}
