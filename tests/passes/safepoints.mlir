// RUN: lamina-opt %s --infer-types --resolve-indexing --decompose --simplify --fuse | FileCheck %s

!u = !lamina.unknown
!x = tensor<8xf32>
!i = tensor<8xi64>

// CHECK-LABEL: func @checks_that_hold_are_left_out
// CHECK-NOT:     lamina.apply check
// CHECK:         return
func.func @checks_that_hold_are_left_out(%x: !x, %rows: !i) -> (!u, !u) {
  %0 = lamina.getitem %x[%rows] {lamina.checks_hold} : (!x, !i) -> !u
  %1 = lamina.apply remainder(%rows, %rows) attributes {lamina.checks_hold} : (!i, !i) -> !u
  return %0, %1 : !u, !u
}

// CHECK-LABEL: func @each_check_follows_its_own_safepoint
// CHECK:         lamina.safepoint
// CHECK-COUNT-1: lamina.apply check
// CHECK:         lamina.safepoint
// CHECK:         lamina.apply check
func.func @each_check_follows_its_own_safepoint(%x: !x, %y: tensor<9xf32>, %rows: !i) -> !u {
  lamina.safepoint() into [] in []
  %0 = lamina.getitem %x[%rows] : (!x, !i) -> !u
  lamina.safepoint() into [] in []
  %1 = lamina.getitem %y[%rows] : (tensor<9xf32>, !i) -> !u
  %2 = lamina.apply add(%0, %1) : (!u, !u) -> !u
  return %2 : !u
}

// CHECK-LABEL: func @a_write_in_place_shares_no_kernel_with_a_check
// CHECK:         lamina.apply check
// CHECK:         lamina.fusion
// CHECK:         lamina.apply gather
func.func @a_write_in_place_shares_no_kernel_with_a_check(%old: !x, %x: !x, %rows: !i)
    -> (!u {lamina.overwrites = [0], lamina.in_place_of = 0}) {
  lamina.safepoint() into [] in []
  %0 = lamina.getitem %x[%rows] : (!x, !i) -> !u
  %1 = lamina.apply add(%old, %0) : (!x, !u) -> !u
  return %1 : !u
}
