// RUN: lamina-opt %s --infer-types --fuse | FileCheck %s --implicit-check-not=lamina.fusion

!u = !lamina.unknown
!x = tensor<512x64xf32>
!small = tensor<32x64xf32>
!on_gpu = tensor<512x64xf32, #lamina.tensor<device = "cuda:0">>

// CHECK-LABEL: func @columns_are_summed_on_the_way
// CHECK-NEXT:    :2 = lamina.fusion(%arg0) over [512, 64] reducing [1]
func.func @columns_are_summed_on_the_way(%x: !x) -> (!u, !u) {
  %0 = lamina.apply amax(%x) {dims = [1], keepdim = 1} : (!x) -> !u
  %1 = lamina.apply sub(%x, %0) : (!x, !u) -> !u
  %2 = lamina.apply sum(%x) {dims = [0], keepdim = 0} : (!x) -> !u
  return %1, %2 : !u, !u
}

// CHECK-LABEL: func @a_column_sum_is_used_by_a_later_kernel
// CHECK-NEXT:    :2 = lamina.fusion(%arg0) over [512, 64] reducing [1]
// CHECK:         lamina.fusion({{.*}}) over [512, 64] reducing []
func.func @a_column_sum_is_used_by_a_later_kernel(%x: !x) -> (!u, !u) {
  %0 = lamina.apply amax(%x) {dims = [1], keepdim = 1} : (!x) -> !u
  %1 = lamina.apply sub(%x, %0) : (!x, !u) -> !u
  %2 = lamina.apply sum(%x) {dims = [0], keepdim = 0} : (!x) -> !u
  %3 = lamina.apply div(%x, %2) : (!x, !u) -> !u
  return %1, %3 : !u, !u
}

// CHECK-LABEL: func @other_reductions_of_columns_stay_apart
// CHECK:         lamina.fusion({{.*}} reducing [1]
// CHECK:         lamina.fusion({{.*}} reducing [0]
func.func @other_reductions_of_columns_stay_apart(%x: !x) -> (!u, !u) {
  %0 = lamina.apply amax(%x) {dims = [1], keepdim = 1} : (!x) -> !u
  %1 = lamina.apply sub(%x, %0) : (!x, !u) -> !u
  %2 = lamina.apply amax(%x) {dims = [0], keepdim = 0} : (!x) -> !u
  return %1, %2 : !u, !u
}

// CHECK-LABEL: func @few_rows_stay_apart
// CHECK:         lamina.fusion({{.*}} reducing [1]
// CHECK:         lamina.fusion({{.*}} reducing [0]
func.func @few_rows_stay_apart(%x: !small) -> (!u, !u) {
  %0 = lamina.apply amax(%x) {dims = [1], keepdim = 1} : (!small) -> !u
  %1 = lamina.apply sub(%x, %0) : (!small, !u) -> !u
  %2 = lamina.apply sum(%x) {dims = [0], keepdim = 0} : (!small) -> !u
  return %1, %2 : !u, !u
}

// CHECK-LABEL: func @a_gpu_sums_columns_apart
// CHECK:         lamina.fusion({{.*}} reducing [1]
// CHECK:         lamina.fusion({{.*}} reducing [0]
func.func @a_gpu_sums_columns_apart(%x: !on_gpu) -> (!u, !u) {
  %0 = lamina.apply amax(%x) {dims = [1], keepdim = 1} : (!on_gpu) -> !u
  %1 = lamina.apply sub(%x, %0) : (!on_gpu, !u) -> !u
  %2 = lamina.apply sum(%x) {dims = [0], keepdim = 0} : (!on_gpu) -> !u
  return %1, %2 : !u, !u
}
