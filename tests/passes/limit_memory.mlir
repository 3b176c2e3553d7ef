// RUN: lamina-opt %s --limit-memory | FileCheck %s

// 64 MiB.
!x = tensor<4096x4096xf32>

// CHECK-LABEL: func @five_percent_more_than_two_live_tensors
// CHECK-SAME:    lamina.memory_limit = 140928614
func.func @five_percent_more_than_two_live_tensors(%x: !x) -> !x {
  %0 = lamina.apply gemm(%x, %x) : (!x, !x) -> !x
  %1 = lamina.apply gemm(%0, %x) : (!x, !x) -> !x
  %2 = lamina.apply gemm(%1, %x) : (!x, !x) -> !x
  return %2 : !x
}

// CHECK-LABEL: func @an_update_in_place_gets_the_least_allowance
// CHECK-SAME:    lamina.memory_limit = 1048576
func.func @an_update_in_place_gets_the_least_allowance(%x: !x)
    -> (!x {lamina.overwrites = [0], lamina.in_place_of = 0}) {
  %0 = lamina.apply exp(%x) : (!x) -> !x
  %1 = lamina.apply add(%0, %x) : (!x, !x) -> !x
  return %1 : !x
}

// CHECK-LABEL: func @a_given_limit_stays
// CHECK-SAME:    lamina.memory_limit = 7 :
func.func @a_given_limit_stays(%x: !x) -> !x attributes {lamina.memory_limit = 7} {
  return %x : !x
}
