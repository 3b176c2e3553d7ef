// RUN: lamina-opt %s | lamina-opt | FileCheck %s
// RUN: lamina-opt %s --mlir-print-op-generic | lamina-opt | FileCheck %s

// CHECK-LABEL: func private @container_types
// CHECK-SAME:    (!lamina.list, !lamina.list<i64, !lamina.str>, tuple<none, !lamina.ellipsis>,
// CHECK-SAME:    !lamina.dict<[]>, !lamina.dict<["a", [1, 2]] -> f64, !lamina.slice>)
func.func private @container_types(
    !lamina.list, !lamina.list<i64, !lamina.str>, tuple<none, !lamina.ellipsis>,
    !lamina.dict<[]>, !lamina.dict<["a", [1, 2]] -> f64, !lamina.slice>)

// CHECK-LABEL: func private @device_and_dynamic_sizes
// CHECK-SAME:    tensor<?x3xbf16, #lamina.tensor<device = "cuda:1", sizes = ["2*s0"]>>
func.func private @device_and_dynamic_sizes(tensor<?x3xbf16, #lamina.tensor<device = "cuda:1", sizes = ["2*s0"]>>)

// CHECK-LABEL: func @apply_keeps_settings_apart_from_notes
// CHECK-NEXT:    lamina.apply cast(%arg0) {dtype = "f16"} attributes {lamina.order = [1, 0]}
// CHECK-NEXT:    lamina.apply neg(%arg0) attributes {lamina.order = [1, 0]}
func.func @apply_keeps_settings_apart_from_notes(%x: tensor<2x3xf32>) {
  %0 = lamina.apply cast(%x) {dtype = "f16"} attributes {lamina.order = [1, 0]} : (tensor<2x3xf32>) -> tensor<2x3xf16>
  %1 = lamina.apply neg(%x) attributes {lamina.order = [1, 0]} : (tensor<2x3xf32>) -> !lamina.unknown
  return
}

// CHECK-LABEL: func @host_call
// CHECK-NEXT:    lamina.host_call try_cholesky(%arg0) because "a reason" : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<i1>)
func.func @host_call(%x: tensor<2x2xf32>) {
  %0:2 = lamina.host_call try_cholesky(%x) because "a reason" : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<i1>)
  return
}

// CHECK-LABEL: func @fusion
// CHECK-NEXT:    lamina.fusion(%arg0) over [2, 3] reducing [1] in [1, 0] {
// CHECK:           %[[SUM:.+]] = lamina.apply sum(
// CHECK-NEXT:      lamina.yield %[[SUM]] : tensor<2xf32>
// CHECK-NEXT:    } : (tensor<2x3xf32>) -> tensor<2xf32>
func.func @fusion(%x: tensor<2x3xf32>) {
  %0 = lamina.fusion(%x) over [2, 3] reducing [1] in [1, 0] {
  ^body(%in: tensor<2x3xf32>):
    %sum = lamina.apply sum(%in) {dims = [1], keepdim = 0} : (tensor<2x3xf32>) -> tensor<2xf32>
    lamina.yield %sum : tensor<2xf32>
  } : (tensor<2x3xf32>) -> tensor<2xf32>
  return
}

// CHECK-LABEL: func @constants
// CHECK-NEXT:    lamina.constant true -> i1
// CHECK-NEXT:    lamina.constant -3 : i64 -> i64
// CHECK-NEXT:    lamina.constant 5.000000e-01 : f64 -> f64
// CHECK-NEXT:    lamina.constant "text" -> !lamina.str
// CHECK-NEXT:    lamina.constant unit -> none
func.func @constants() {
  %0 = lamina.constant true -> i1
  %1 = lamina.constant -3 -> i64
  %2 = lamina.constant 0.5 -> f64
  %3 = lamina.constant "text" -> !lamina.str
  %4 = lamina.constant unit -> none
  return
}

// CHECK-LABEL: func @containers_and_subscripts
// CHECK-NEXT:    %[[LIST:.+]] = lamina.list(%arg0)
// CHECK-NEXT:    %[[TUPLE:.+]] = lamina.tuple()
// CHECK-NEXT:    lamina.dict ["key"](%arg0)
// CHECK-NEXT:    %[[SLICE:.+]] = lamina.slice {step = -1 : i64}
// CHECK-NEXT:    lamina.getitem %[[LIST]][%[[SLICE]]]
// CHECK-NEXT:    lamina.setitem %[[LIST]][%arg0] = %[[TUPLE]]
func.func @containers_and_subscripts(%n: i64) {
  %list = lamina.list(%n) : (i64) -> !lamina.list<i64>
  %tuple = lamina.tuple() : () -> tuple<>
  %dict = lamina.dict ["key"](%n) : (i64) -> !lamina.dict<["key"] -> i64>
  %slice = lamina.slice {step = -1}
  %0 = lamina.getitem %list[%slice] : (!lamina.list<i64>, !lamina.slice) -> !lamina.unknown
  %1 = lamina.setitem %list[%n] = %tuple : (!lamina.list<i64>, i64, tuple<>) -> !lamina.unknown
  return
}
