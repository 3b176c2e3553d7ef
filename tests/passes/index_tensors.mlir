// RUN: lamina-opt %s --infer-types | FileCheck %s --check-prefixes=CHECK,TYPE
// RUN: lamina-opt %s --infer-types --resolve-indexing \
// RUN:   | FileCheck %s --check-prefixes=CHECK,VALUE --implicit-check-not='lamina.{{get|set}}item'

!u = !lamina.unknown
!x = tensor<4x5x6xf32>

// CHECK-LABEL: func @none_adds_a_dimension
// TYPE-SAME:     -> tensor<1x4x5x6xf32>
// VALUE-NEXT:    view(%arg0) {axes = [-1, 0, 1, 2]
func.func @none_adds_a_dimension(%x: !x) -> !u {
  %none = lamina.constant unit -> none
  %item = lamina.getitem %x[%none] : (!x, none) -> !u
  return %item : !u
}

// CHECK-LABEL: func @ellipsis_is_the_tensor_itself
// TYPE-SAME:     -> tensor<4x5x6xf32>
// VALUE-NEXT:    return %arg0
func.func @ellipsis_is_the_tensor_itself(%x: !x) -> !u {
  %all = lamina.constant unit -> !lamina.ellipsis
  %item = lamina.getitem %x[%all] : (!x, !lamina.ellipsis) -> !u
  return %item : !u
}

// CHECK-LABEL: func @int_drops_a_dimension
// TYPE-SAME:     -> tensor<5x6xf32>
// VALUE-NEXT:    view(%arg0) {axes = [1, 2], offsets = [3, 0, 0]
func.func @int_drops_a_dimension(%x: !x) -> !u {
  %index = lamina.constant -1 -> i64
  %item = lamina.getitem %x[%index] : (!x, i64) -> !u
  return %item : !u
}

// CHECK-LABEL: func @slice_is_a_view
// TYPE-SAME:     -> tensor<2x5x6xf32>
// VALUE-NEXT:    view(%arg0) {{.*}}offsets = [1, 0, 0], sizes = [2, 5, 6], steps = [2, 1, 1]
func.func @slice_is_a_view(%x: !x) -> !u {
  %slice = lamina.slice {start = 1, step = 2}
  %item = lamina.getitem %x[%slice] : (!x, !lamina.slice) -> !u
  return %item : !u
}

// CHECK-LABEL: func @int_counts_from_a_dynamic_end
// TYPE-SAME:     -> tensor<f32>
// VALUE-NEXT:    view(%arg0) {{.*}}offsets = ["s0 - 1"]
func.func @int_counts_from_a_dynamic_end(%x: tensor<?xf32, #lamina.tensor<sizes = ["s0"]>>) -> !u {
  %index = lamina.constant -1 -> i64
  %item = lamina.getitem %x[%index] : (tensor<?xf32, #lamina.tensor<sizes = ["s0"]>>, i64) -> !u
  return %item : !u
}

// CHECK-LABEL: func @basic_items_make_one_view
// TYPE-SAME:     -> tensor<5x1x2xf32>
// VALUE-NEXT:    %[[VIEW:.+]] = lamina.apply view(%arg0) {axes = [1, -1, 2], offsets = [2, 0, 4]
// VALUE-NEXT:    return %[[VIEW]]
func.func @basic_items_make_one_view(%x: !x) -> !u {
  %two = lamina.constant 2 -> i64
  %rest = lamina.constant unit -> !lamina.ellipsis
  %none = lamina.constant unit -> none
  %tail = lamina.slice {start = -2}
  %index = lamina.tuple(%two, %rest, %none, %tail) : (i64, !lamina.ellipsis, none, !lamina.slice) -> !u
  %item = lamina.getitem %x[%index] : (!x, !u) -> !u
  return %item : !u
}

// CHECK-LABEL: func @list_gathers
// TYPE-SAME:     -> tensor<2x5x6xf32>
// VALUE:         cat({{.*}} -> tensor<2xi64>
// VALUE:         gather(%arg0, %{{.+}}) {axes = [-1, 1, 2], shape = [2, 5, 6]}
func.func @list_gathers(%x: !x, %i: i64, %j: i64) -> !u {
  %index = lamina.list(%i, %j) : (i64, i64) -> !u
  %item = lamina.getitem %x[%index] : (!x, !u) -> !u
  return %item : !u
}

// CHECK-LABEL: func @integer_tensor_gathers_after_a_check
// TYPE-SAME:     -> tensor<2x3x5x6xf32>
// VALUE:         check({{.*}}out of bounds for dimension 0
// VALUE:         gather(%arg0, %{{.+}}) {axes = [-1, 2, 3], shape = [2, 3, 5, 6]}
func.func @integer_tensor_gathers_after_a_check(%x: !x, %index: tensor<2x3xi32>) -> !u {
  %item = lamina.getitem %x[%index] : (!x, tensor<2x3xi32>) -> !u
  return %item : !u
}

// CHECK-LABEL: func @adjacent_tensors_stay_in_place
// TYPE-SAME:     -> tensor<4x7xf32>
// VALUE:         gather(%arg0, %{{.+}}, %{{.+}}) {axes = [0, -1, -1]
func.func @adjacent_tensors_stay_in_place(%x: !x, %i: tensor<7xi64>) -> !u {
  %all = lamina.slice
  %index = lamina.tuple(%all, %i, %i) : (!lamina.slice, tensor<7xi64>, tensor<7xi64>) -> !u
  %item = lamina.getitem %x[%index] : (!x, !u) -> !u
  return %item : !u
}

// CHECK-LABEL: func @separated_tensors_come_first
// TYPE-SAME:     -> tensor<7x5xf32>
// VALUE:         gather(%arg0, %{{.+}}, %{{.+}}) {axes = [-1, 1, -1]
func.func @separated_tensors_come_first(%x: !x, %i: tensor<7xi64>) -> !u {
  %all = lamina.slice
  %index = lamina.tuple(%i, %all, %i) : (tensor<7xi64>, !lamina.slice, tensor<7xi64>) -> !u
  %item = lamina.getitem %x[%index] : (!x, !u) -> !u
  return %item : !u
}

// CHECK-LABEL: func @int_takes_a_number
// TYPE-SAME:     -> tensor<4x5x6xf32>
// VALUE-NEXT:    %[[VALUE:.+]] = lamina.apply full(%arg1)
// VALUE-NEXT:    %[[PLANE:.+]] = lamina.apply view(%[[VALUE]]) {{.*}} -> tensor<5x6xf32>
// VALUE-NEXT:    view_update(%arg0, %[[PLANE]]) {{.*}}offsets = [1, 0, 0]
func.func @int_takes_a_number(%x: !x, %value: i64) -> !u {
  %index = lamina.constant 1 -> i64
  %after = lamina.setitem %x[%index] = %value : (!x, i64, i64) -> !u
  return %after : !u
}

// CHECK-LABEL: func @slice_takes_a_list
// TYPE-SAME:     -> tensor<4xf32>
// VALUE:         %[[VALUE:.+]] = lamina.apply cat({{.*}} -> tensor<2xf32>
// VALUE-NEXT:    view_update(%arg0, %[[VALUE]]) {{.*}}steps = [2]
func.func @slice_takes_a_list(%x: tensor<4xf32>, %a: i64, %b: f64) -> !u {
  %slice = lamina.slice {step = 2}
  %value = lamina.list(%a, %b) : (i64, f64) -> !u
  %after = lamina.setitem %x[%slice] = %value : (tensor<4xf32>, !lamina.slice, !u) -> !u
  return %after : !u
}

// CHECK-LABEL: func @none_takes_a_nested_tuple
// TYPE-SAME:     -> tensor<2xf32>
// VALUE:         cat({{.*}} -> tensor<2xf32>
// VALUE:         %[[VALUE:.+]] = lamina.apply cat({{.*}} -> tensor<1x2xf32>
// VALUE-NEXT:    view_update(%arg0, %[[VALUE]])
func.func @none_takes_a_nested_tuple(%x: tensor<2xf32>, %a: f64) -> !u {
  %none = lamina.constant unit -> none
  %row = lamina.tuple(%a, %a) : (f64, f64) -> !u
  %value = lamina.tuple(%row) : (!u) -> !u
  %after = lamina.setitem %x[%none] = %value : (tensor<2xf32>, none, !u) -> !u
  return %after : !u
}

// CHECK-LABEL: func @ellipsis_takes_a_tensor_and_casts_it
// TYPE-SAME:     -> tensor<4xf32>
// VALUE-NEXT:    %[[VALUE:.+]] = lamina.apply cast(%arg1) {dtype = "f32"}
// VALUE-NEXT:    return %[[VALUE]]
func.func @ellipsis_takes_a_tensor_and_casts_it(%x: tensor<4xf32>, %value: tensor<4xi64>) -> !u {
  %all = lamina.constant unit -> !lamina.ellipsis
  %after = lamina.setitem %x[%all] = %value : (tensor<4xf32>, !lamina.ellipsis, tensor<4xi64>) -> !u
  return %after : !u
}

// CHECK-LABEL: func @integer_tensor_scatters
// TYPE-SAME:     -> tensor<4xf32>
// VALUE:         check(
// VALUE:         scatter(%arg0, %arg2, %{{.+}}) {accumulate = 0
func.func @integer_tensor_scatters(%x: tensor<4xf32>, %index: tensor<2xi64>, %value: tensor<2xf32>) -> !u {
  %after = lamina.setitem %x[%index] = %value : (tensor<4xf32>, tensor<2xi64>, tensor<2xf32>) -> !u
  return %after : !u
}

// CHECK-LABEL: func @list_scatters_into_a_view
// TYPE-SAME:     -> tensor<4x5x6xf32>
// VALUE:         %[[PLANE:.+]] = lamina.apply view(%arg0) {{.*}}offsets = [2, 0, 0]
// VALUE:         %[[WRITTEN:.+]] = lamina.apply scatter(%[[PLANE]],
// VALUE-NEXT:    view_update(%arg0, %[[WRITTEN]]) {{.*}}offsets = [2, 0, 0]
func.func @list_scatters_into_a_view(%x: !x, %i: i64, %value: f64) -> !u {
  %two = lamina.constant 2 -> i64
  %rows = lamina.list(%i) : (i64) -> !u
  %index = lamina.tuple(%two, %rows) : (i64, !u) -> !u
  %after = lamina.setitem %x[%index] = %value : (!x, !u, f64) -> !u
  return %after : !u
}

// CHECK-LABEL: func @mask_takes_a_number_by_selection
// TYPE-SAME:     -> tensor<4xf32>
// VALUE:         %[[AFTER:.+]] = lamina.apply where(%arg1, %{{.+}}, %arg0)
// VALUE-NEXT:    return %[[AFTER]]
func.func @mask_takes_a_number_by_selection(%x: tensor<4xf32>, %mask: tensor<4xi1>, %value: f64) -> !u {
  %after = lamina.setitem %x[%mask] = %value : (tensor<4xf32>, tensor<4xi1>, f64) -> !u
  return %after : !u
}

// CHECK-LABEL: func @mask_on_a_later_dimension_takes_a_row
// TYPE-SAME:     -> tensor<4x5x6xf32>
// VALUE-DAG:     %[[MASK:.+]] = lamina.apply view(%arg1) {{.*}} -> tensor<5x1xi1>
// VALUE-DAG:     %[[ROWS:.+]] = lamina.apply view(%arg2)
// VALUE:         where(%[[MASK]], %[[ROWS]], %arg0)
func.func @mask_on_a_later_dimension_takes_a_row(%x: !x, %mask: tensor<5xi1>, %row: tensor<6xf32>) -> !u {
  %all = lamina.slice
  %index = lamina.tuple(%all, %mask) : (!lamina.slice, tensor<5xi1>) -> !u
  %after = lamina.setitem %x[%index] = %row : (!x, !u, tensor<6xf32>) -> !u
  return %after : !u
}
