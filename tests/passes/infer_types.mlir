// RUN: lamina-opt %s --infer-types | FileCheck %s

!u = !lamina.unknown

// CHECK-LABEL: func @elementwise_ops_broadcast_and_promote
// CHECK-SAME:    -> tensor<2x3xf32>
func.func @elementwise_ops_broadcast_and_promote(%a: tensor<2x1xi64>, %b: tensor<3xf32>) -> !u {
  %sum = lamina.apply add(%a, %b) : (tensor<2x1xi64>, tensor<3xf32>) -> !u
  return %sum : !u
}

// CHECK-LABEL: func @a_number_adapts_to_the_tensor
// CHECK-SAME:    -> tensor<3xf16>
func.func @a_number_adapts_to_the_tensor(%x: tensor<3xf16>, %scale: f64) -> !u {
  %scaled = lamina.apply mul(%x, %scale) : (tensor<3xf16>, f64) -> !u
  return %scaled : !u
}

// CHECK-LABEL: func @types_flow_along_a_chain
// CHECK-SAME:    -> tensor<2xf32>
func.func @types_flow_along_a_chain(%x: tensor<2x3xi32>) -> !u {
  %powers = lamina.apply exp(%x) : (tensor<2x3xi32>) -> !u
  %sum = lamina.apply sum(%powers) {dims = [1], keepdim = 0} : (!u) -> !u
  return %sum : !u
}

// CHECK-LABEL: func @devices_are_carried
// CHECK-SAME:    -> tensor<3xf32, #lamina.tensor<device = "cuda:1">>
func.func @devices_are_carried(%x: tensor<3xf32>) -> !u {
  %moved = lamina.apply transfer(%x) {device = "cuda:1"} : (tensor<3xf32>) -> !u
  %negated = lamina.apply neg(%moved) : (!u) -> !u
  return %negated : !u
}

// CHECK-LABEL: func @dynamic_sizes_become_expressions
// CHECK-SAME:    -> tensor<?xf32, #lamina.tensor<sizes = ["s0 + 3"]>>
func.func @dynamic_sizes_become_expressions(%a: tensor<?xf32, #lamina.tensor<sizes = ["s0"]>>, %b: tensor<3xf32>) -> !u {
  %both = lamina.apply cat(%a, %b) {dim = 0} : (tensor<?xf32, #lamina.tensor<sizes = ["s0"]>>, tensor<3xf32>) -> !u
  return %both : !u
}

// CHECK-LABEL: func @a_declared_size_is_kept
// CHECK:         neg({{.*}} -> tensor<?xf32, #lamina.tensor<sizes = ["s1"]>>
func.func @a_declared_size_is_kept(%x: tensor<?xf32, #lamina.tensor<sizes = ["s0"]>>) {
  %y = lamina.apply neg(%x) : (tensor<?xf32, #lamina.tensor<sizes = ["s0"]>>) -> tensor<?xf32, #lamina.tensor<sizes = ["s1"]>>
  return
}

// CHECK-LABEL: func @containers_nest
// CHECK-SAME:    -> !lamina.dict<["pair"] -> tuple<!lamina.list<tensor<2xf32>>, i64>>
func.func @containers_nest(%x: tensor<2xf32>, %n: i64) -> !u {
  %list = lamina.list(%x) : (tensor<2xf32>) -> !u
  %pair = lamina.tuple(%list, %n) : (!u, i64) -> !u
  %dict = lamina.dict ["pair"](%pair) : (!u) -> !u
  return %dict : !u
}

// CHECK-LABEL: func @what_depends_on_data_stays_unknown
// CHECK-SAME:    -> !lamina.unknown
func.func @what_depends_on_data_stays_unknown(%x: tensor<4xf32>, %mask: tensor<4xi1>) -> !u {
  %selected = lamina.getitem %x[%mask] : (tensor<4xf32>, tensor<4xi1>) -> !u
  %negated = lamina.apply neg(%selected) : (!u) -> !u
  return %negated : !u
}
