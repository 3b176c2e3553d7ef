// RUN: lamina-opt %s --infer-types --decompose --mlir-print-debuginfo --mlir-print-local-scope \
// RUN:   | FileCheck %s

!u = !lamina.unknown

// CHECK-LABEL: func @composite_becomes_primitives_at_its_line
// CHECK-NOT:     apply mean
// CHECK:         apply sum(%arg0) {{.*}} loc("model.py":3:0)
// CHECK:         apply div({{.*}} loc("model.py":3:0)
func.func @composite_becomes_primitives_at_its_line(%x: tensor<4xf32>) -> !u {
  %mean = lamina.apply mean(%x) {dims = [0], keepdim = 0} : (tensor<4xf32>) -> !u loc("model.py":3:0)
  return %mean : !u
}

// CHECK-LABEL: func @cat_writes_each_part
// CHECK-NEXT:    %[[EMPTY:.+]] = lamina.apply empty()
// CHECK-NEXT:    %[[FIRST:.+]] = lamina.apply view_update(%[[EMPTY]], %arg0) {{.*}}offsets = [0]
// CHECK-NEXT:    view_update(%[[FIRST]], %arg1) {{.*}}offsets = [2]
func.func @cat_writes_each_part(%a: tensor<2xf32>, %b: tensor<3xf32>) -> !u {
  %both = lamina.apply cat(%a, %b) {dim = 0} : (tensor<2xf32>, tensor<3xf32>) -> !u
  return %both : !u
}

// CHECK-LABEL: func @composite_stops_at_a_library_op
// CHECK-NEXT:    %[[WEIGHT:.+]] = lamina.apply view(%arg1) {axes = [1, 0]
// CHECK-NEXT:    gemm(%arg0, %[[WEIGHT]])
func.func @composite_stops_at_a_library_op(%x: tensor<2x3xf32>, %weight: tensor<4x3xf32>) -> !u {
  %y = lamina.apply linear(%x, %weight) : (tensor<2x3xf32>, tensor<4x3xf32>) -> !u
  return %y : !u
}

// CHECK-LABEL: func @half_stays_on_the_cpu
// CHECK-NEXT:    gemm(%arg0, %arg0)
func.func @half_stays_on_the_cpu(%x: tensor<2x2xf16>) -> !u {
  %y = lamina.apply gemm(%x, %x) : (tensor<2x2xf16>, tensor<2x2xf16>) -> !u
  return %y : !u
}

!on_gpu = tensor<2x2xf16, #lamina.tensor<device = "cuda:0">>

// CHECK-LABEL: func @half_stays_on_a_gpu
// CHECK-NEXT:    gemm(%arg0, %arg0)
func.func @half_stays_on_a_gpu(%x: !on_gpu) -> !u {
  %y = lamina.apply gemm(%x, %x) : (!on_gpu, !on_gpu) -> !u
  return %y : !u
}

// CHECK-LABEL: func @int64_is_expanded
// CHECK-NOT:     gemm
// CHECK:         apply sum(
func.func @int64_is_expanded(%x: tensor<2x2xi64>) -> !u {
  %y = lamina.apply gemm(%x, %x) : (tensor<2x2xi64>, tensor<2x2xi64>) -> !u
  return %y : !u
}

// CHECK-LABEL: func @no_library_gets_an_empty_tensor
// CHECK-NOT:     gemm
// CHECK:         apply sum(
func.func @no_library_gets_an_empty_tensor(%a: tensor<2x0xf32>, %b: tensor<0x2xf32>) -> !u {
  %y = lamina.apply gemm(%a, %b) : (tensor<2x0xf32>, tensor<0x2xf32>) -> !u
  return %y : !u
}

!images = tensor<4x1x3xf32>
!gpu_images = tensor<4x1x3xf32, #lamina.tensor<device = "cuda:0">>

// CHECK-LABEL: func @stacked_weight_gradients_are_groups_only_on_a_gpu
// CHECK:         apply stacked_weight_gradients(%arg0, %arg0)
// CHECK-NOT:     apply stacked_weight_gradients
// CHECK:         apply convolution_weight_gradient({{.*}}groups = 2
func.func @stacked_weight_gradients_are_groups_only_on_a_gpu(%x: !images, %y: !gpu_images) -> (!u, !u) {
  %kept = lamina.apply stacked_weight_gradients(%x, %x)
      {stride = [1], padding = [0], dilation = [1], groups = 1, shape = [1, 1, 1], count = 2}
      : (!images, !images) -> !u
  %grouped = lamina.apply stacked_weight_gradients(%y, %y)
      {stride = [1], padding = [0], dilation = [1], groups = 1, shape = [1, 1, 1], count = 2}
      : (!gpu_images, !gpu_images) -> !u
  return %kept, %grouped : !u, !u
}
