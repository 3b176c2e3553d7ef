// RUN: lamina-opt %s --lamina-pipeline \
// RUN:   | FileCheck %s --implicit-check-not='lamina.{{fusion|unknown|getitem|setitem|list}}'

!u = !lamina.unknown

// HRNet's `x[i] = self.branches[i](x[i])`.
// CHECK-LABEL: func @list_assignment_leaves_only_kernels
// CHECK-NEXT:    %[[BRANCH:.+]] = lamina.fusion(%arg1) over [3]
// CHECK:         return %[[BRANCH]]
func.func @list_assignment_leaves_only_kernels(%fine: tensor<6xf32>, %coarse: tensor<3xf32>) -> !u {
  %x = lamina.list(%fine, %coarse) : (tensor<6xf32>, tensor<3xf32>) -> !u
  %i = lamina.constant 1 -> i64
  %input = lamina.getitem %x[%i] : (!u, i64) -> !u
  %output = lamina.apply relu(%input) : (!u) -> !u
  %after = lamina.setitem %x[%i] = %output : (!u, i64, !u) -> !u
  %result = lamina.getitem %after[%i] : (!u, i64) -> !u
  return %result : !u
}

// CHECK-LABEL: func @layer_is_a_library_call_and_a_kernel
// CHECK:         %[[PRODUCT:.+]] = lamina.apply gemm(%arg0,
// CHECK-NEXT:    lamina.fusion(%[[PRODUCT]]) over ["s0", 4] reducing [1]
func.func @layer_is_a_library_call_and_a_kernel(%x: tensor<?x3xf32, #lamina.tensor<sizes = ["s0"]>>, %weight: tensor<4x3xf32>) -> !u {
  %0 = lamina.apply linear(%x, %weight) : (tensor<?x3xf32, #lamina.tensor<sizes = ["s0"]>>, tensor<4x3xf32>) -> !u
  %1 = lamina.apply relu(%0) : (!u) -> !u
  %2 = lamina.apply mean(%1) {dims = [1], keepdim = 0} : (!u) -> !u
  return %2 : !u
}

// CHECK-LABEL: func @lookup_and_its_check_share_a_kernel
// CHECK-NEXT:    lamina.fusion({{.*}} over [5]
// CHECK:         apply check(
// CHECK:         apply gather(
func.func @lookup_and_its_check_share_a_kernel(%table: tensor<9xf32>, %index: tensor<5xi64>) -> !u {
  %0 = lamina.getitem %table[%index] : (tensor<9xf32>, tensor<5xi64>) -> !u
  return %0 : !u
}

// CHECK-LABEL: func @host_op_inside_a_composite_falls_back
// CHECK-NEXT:    lamina.host_call try_cholesky(%arg0)
// CHECK-NEXT:    lamina.fusion(
// CHECK:         not positive-definite
func.func @host_op_inside_a_composite_falls_back(%x: tensor<2x2xf32>) -> !u {
  %0 = lamina.apply cholesky(%x) : (tensor<2x2xf32>) -> !u
  return %0 : !u
}
