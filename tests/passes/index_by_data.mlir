// RUN: lamina-opt %s --infer-types --resolve-indexing \
// RUN:   | FileCheck %s --implicit-check-not='lamina.{{get|set}}item'

!u = !lamina.unknown
!a = tensor<2xf32>
!b = tensor<3xf32>
!mask = tensor<3xi1>

// CHECK-LABEL: func @mask_gathers_the_declared_count
// CHECK:         compact_mask(
// CHECK:         check({{.*}}a mask selects {value} elements, but the result is declared as f32[2]
// CHECK:         gather(%arg0, %{{.+}}) {axes = [-1], shape = [2]}
func.func @mask_gathers_the_declared_count(%x: !b, %mask: !mask) -> !a {
  %selected = lamina.getitem %x[%mask] : (!b, !mask) -> !a
  return %selected : !a
}

// CHECK-LABEL: func @values_that_vary_along_a_mask_are_scattered
// CHECK:         check({{.*}}a value of length {limit} cannot be assigned
// CHECK:         scatter(%arg0, %arg2, %{{.+}})
func.func @values_that_vary_along_a_mask_are_scattered(%x: !b, %mask: !mask, %values: !a) -> !u {
  %after = lamina.setitem %x[%mask] = %values : (!b, !mask, !a) -> !u
  return %after : !u
}

// CHECK-LABEL: func @mixed_list_selects_among_the_declared_type
// CHECK:         check({{.*}}the index picks f32[3] at position {value}
// CHECK:         %[[ITEM:.+]] = lamina.apply where(%{{.+}}, %arg2, %arg0)
// CHECK-NEXT:    return %[[ITEM]]
func.func @mixed_list_selects_among_the_declared_type(%a: !a, %b: !b, %c: !a, %i: tensor<i64>) -> !a {
  %list = lamina.list(%a, %b, %c) : (!a, !b, !a) -> !u
  %item = lamina.getitem %list[%i] : (!u, tensor<i64>) -> !a
  return %item : !a
}

// CHECK-LABEL: func @picked_number_stays_a_number
// CHECK:         %[[ITEM:.+]] = lamina.apply as_number(%{{.+}}) : (tensor<f64>) -> f64
// CHECK-NEXT:    return %[[ITEM]]
func.func @picked_number_stays_a_number(%first: f64, %second: f64, %i: tensor<i64>) -> !u {
  %list = lamina.list(%first, %second) : (f64, f64) -> !u
  %item = lamina.getitem %list[%i] : (!u, tensor<i64>) -> !u
  return %item : !u
}

// CHECK-LABEL: func @tensor_as_a_dict_key_is_looked_up_by_value
// CHECK:         check({{.*}}the key {value} is not among
// CHECK-NEXT:    return %arg0
func.func @tensor_as_a_dict_key_is_looked_up_by_value(%a: !a, %key: tensor<i64>) -> !u {
  %dict = lamina.dict [0](%a) : (!a) -> !u
  %item = lamina.getitem %dict[%key] : (!u, tensor<i64>) -> !u
  return %item : !u
}

// CHECK-LABEL: func @picked_index_gives_a_type
// CHECK-SAME:    -> tensor<3xf32>
// CHECK-NEXT:    lamina.apply neg(%arg1)
func.func @picked_index_gives_a_type(%a: !a, %b: !b) -> !u {
  %zero = lamina.constant 0 -> i64
  %one = lamina.constant 1 -> i64
  %order = lamina.list(%one, %zero) : (i64, i64) -> !u
  %index = lamina.getitem %order[%zero] : (!u, i64) -> !u
  %list = lamina.list(%a, %b) : (!a, !b) -> !u
  %item = lamina.getitem %list[%index] : (!u, !u) -> !u
  %negated = lamina.apply neg(%item) : (!u) -> !u
  return %negated : !u
}
