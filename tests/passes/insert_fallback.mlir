// RUN: lamina-opt %s --infer-types --insert-fallback \
// RUN:   --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s

!u = !lamina.unknown
!x = tensor<2x2xf32>

// CHECK-LABEL: func @host_op_keeps_its_line
// CHECK-NEXT:    host_call try_cholesky(%arg0) because "the op has no kernel" {{.*}} loc("model.py":7:0)
func.func @host_op_keeps_its_line(%x: !x) -> !u {
  %factor, %ok = lamina.apply try_cholesky(%x) : (!x) -> (!u, !u) loc("model.py":7:0)
  return %factor : !u
}

// CHECK-LABEL: func @the_graph_goes_on_in_order
// CHECK-NEXT:    %[[BEFORE:.+]] = lamina.apply exp(%arg0)
// CHECK-NEXT:    %[[CALL:.+]]:2 = lamina.host_call try_cholesky(%[[BEFORE]])
// CHECK-NEXT:    lamina.apply neg(%[[CALL]]#0)
func.func @the_graph_goes_on_in_order(%x: !x) -> !u {
  %before = lamina.apply exp(%x) : (!x) -> !u
  %factor, %ok = lamina.apply try_cholesky(%before) : (!u) -> (!u, !u)
  %after = lamina.apply neg(%factor) : (!u) -> !u
  return %after : !u
}
