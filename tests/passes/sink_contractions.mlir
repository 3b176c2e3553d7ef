// RUN: lamina-opt %s --fuse --sink-contractions | FileCheck %s

!m = tensor<8x8xf32>
!v = tensor<8xf32>

// CHECK-LABEL: func @a_product_waits_for_the_scale_of_its_epilogue
// CHECK:         apply rsqrt(
// CHECK:         %[[PRODUCT:.+]] = lamina.apply gemm(
// CHECK-NEXT:    lamina.fusion(%[[PRODUCT]],
func.func @a_product_waits_for_the_scale_of_its_epilogue(%x: !m, %variance: !v) -> !m {
  %product = lamina.apply gemm(%x, %x) : (!m, !m) -> !m
  %scale = lamina.apply rsqrt(%variance) : (!v) -> !v
  %y = lamina.apply mul(%product, %scale) : (!m, !v) -> !m
  return %y : !m
}

// CHECK-LABEL: func @a_product_passes_its_sibling
// CHECK-NEXT:    gemm(%arg0, %arg2)
// CHECK-NEXT:    %[[FIRST:.+]] = lamina.apply gemm(%arg0, %arg1)
// CHECK-NEXT:    lamina.fusion(%[[FIRST]])
func.func @a_product_passes_its_sibling(%x: !m, %a: !m, %b: !m) -> (!m, !m) {
  %first = lamina.apply gemm(%x, %a) : (!m, !m) -> !m
  %second = lamina.apply gemm(%x, %b) : (!m, !m) -> !m
  %y = lamina.apply relu(%first) : (!m) -> !m
  return %y, %second : !m, !m
}

// CHECK-LABEL: func @a_product_passes_no_other
// CHECK-NEXT:    gemm(%arg0, %arg0)
// CHECK-NEXT:    gemm(%arg1, %arg1)
func.func @a_product_passes_no_other(%x: !m, %other: !m) -> (!m, !m) {
  %first = lamina.apply gemm(%x, %x) : (!m, !m) -> !m
  %second = lamina.apply gemm(%other, %other) : (!m, !m) -> !m
  %y = lamina.apply relu(%first) : (!m) -> !m
  return %y, %second : !m, !m
}
