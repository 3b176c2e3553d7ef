// MLIR's own passes, which know the dialect only through its interfaces, folds and patterns.
// RUN: lamina-opt %s --canonicalize | FileCheck %s --check-prefixes=CHECK,CANON
// RUN: lamina-opt %s --cse | FileCheck %s --check-prefixes=CHECK,CSE
// RUN: lamina-opt %s --sccp | FileCheck %s --check-prefixes=CHECK,SCCP

!u = !lamina.unknown
!flag = tensor<i1>
!x = tensor<4x6xf32>

// CHECK-LABEL: func @folds_and_patterns_meet
// CANON-NEXT:    return %arg0
func.func @folds_and_patterns_meet(%x: !x) -> !x {
  %one = lamina.apply size() {value = [1]} : () -> i64
  %0 = lamina.apply reshape(%x) {shape = [3, 8]} : (!x) -> tensor<3x8xf32>
  %1 = lamina.apply mul(%0, %one) : (tensor<3x8xf32>, i64) -> tensor<3x8xf32>
  %2 = lamina.apply reshape(%1) {shape = [4, 6]} : (tensor<3x8xf32>) -> !x
  return %2 : !x
}

// CHECK-LABEL: func @an_op_without_types_stays
// CANON-NEXT:    lamina.apply cast
func.func @an_op_without_types_stays(%x: !u) -> !u {
  %0 = lamina.apply cast(%x) {dtype = "f16"} : (!u) -> !u
  return %0 : !u
}

// CHECK-LABEL: func @an_arm_passes_only_what_is_used
// CANON-NEXT:    lamina.if(%arg0, %arg2)
// CANON:         -> tensor<4x6xf32>
// CANON-NEXT:    lamina.yield %{{[0-9]+}} : tensor<4x6xf32>{{$}}
func.func @an_arm_passes_only_what_is_used(%flag: !flag, %a: !x, %b: !x) -> !x {
  %0:2 = lamina.if(%flag, %a, %b) {
  ^bb0(%_: !flag, %first: !x, %second: !x):
    %1 = lamina.apply exp(%first) : (!x) -> !x
    %2 = lamina.apply exp(%second) : (!x) -> !x
    lamina.yield %1, %2 : !x, !x
  } : (!flag, !x, !x) -> (!x, !x)
  return %0#1 : !x
}

// CHECK-LABEL: func @only_ops_without_effects_are_shared
// CSE-NEXT:      %[[EXP:.+]] = lamina.apply exp(%arg0)
// CSE-NEXT:      lamina.getitem
// CSE-NEXT:      lamina.getitem
// CSE-NEXT:      return %[[EXP]], %[[EXP]]
func.func @only_ops_without_effects_are_shared(%x: !x, %i: tensor<i64>) -> (!x, !x) {
  %0 = lamina.apply exp(%x) : (!x) -> !x
  %1 = lamina.apply exp(%x) : (!x) -> !x
  %2 = lamina.getitem %x[%i] : (!x, tensor<i64>) -> tensor<6xf32>
  %3 = lamina.getitem %x[%i] : (!x, tensor<i64>) -> tensor<6xf32>
  return %0, %1 : !x, !x
}

// CHECK-LABEL: func @a_constant_enters_an_arm
// SCCP:          ^bb0
// SCCP-NEXT:       %[[TWO:.+]] = lamina.constant 2
// SCCP-NEXT:       lamina.apply mul(%{{.+}}, %[[TWO]])
func.func @a_constant_enters_an_arm(%flag: !flag, %x: !x) -> !x {
  %two = lamina.constant 2 -> i64
  %0 = lamina.if(%flag, %x, %two) {
  ^bb0(%_: !flag, %inner: !x, %factor: i64):
    %1 = lamina.apply mul(%inner, %factor) : (!x, i64) -> !x
    lamina.yield %1 : !x
  } : (!flag, !x, i64) -> !x
  return %0 : !x
}

// CHECK-LABEL: func @what_a_loop_changes_is_no_constant
// SCCP:          ^bb0(%{{.+}}: tensor<i1>, %[[CARRIED:.+]]: i64)
// SCCP-NEXT:       lamina.apply neg(%[[CARRIED]])
func.func @what_a_loop_changes_is_no_constant(%flag: !flag) -> i64 {
  %two = lamina.constant 2 -> i64
  %last:2 = lamina.while(%flag, %two) {
  ^bb0(%again: !flag, %carried: i64):
    %next = lamina.apply neg(%carried) : (i64) -> i64
    lamina.yield %again, %next : !flag, i64
  } : (!flag, i64) -> (!flag, i64)
  return %last#1 : i64
}
