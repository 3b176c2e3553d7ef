// RUN: lamina-opt %s --infer-types --fuse | FileCheck %s --implicit-check-not=lamina.fusion

!u = !lamina.unknown
!x = tensor<32x32xf32>

// CHECK-LABEL: func @a_chain_is_one_kernel
// CHECK-NEXT:    lamina.fusion(%arg0) over [32, 32] reducing [] in [0, 1]
// CHECK:         lamina.yield %{{[^,]+}} :
func.func @a_chain_is_one_kernel(%x: !x) -> !u {
  %0 = lamina.apply exp(%x) : (!x) -> !u
  %1 = lamina.apply add(%0, %x) : (!u, !x) -> !u
  return %1 : !u
}

// CHECK-LABEL: func @sizes_of_one_leave_the_space
// CHECK-NEXT:    lamina.fusion(%arg0) over [5] reducing [] in [0]
func.func @sizes_of_one_leave_the_space(%x: tensor<1x5x1xf32>) -> !u {
  %0 = lamina.apply exp(%x) : (tensor<1x5x1xf32>) -> !u
  return %0 : !u
}

// CHECK-LABEL: func @loops_nest_in_memory_order
// CHECK-NEXT:    lamina.fusion(%arg0) over [32, 32] reducing [] in [1, 0]
func.func @loops_nest_in_memory_order(%x: !x) -> !u {
  %0 = lamina.apply exp(%x) attributes {lamina.order = [1, 0]} : (!x) -> !u
  return %0 : !u
}

// CHECK-LABEL: func @siblings_share_a_kernel
// CHECK-NEXT:    :2 = lamina.fusion(%arg0)
func.func @siblings_share_a_kernel(%x: !x) -> (!u, !u) {
  %0 = lamina.apply exp(%x) : (!x) -> !u
  %1 = lamina.apply sin(%x) : (!x) -> !u
  return %0, %1 : !u, !u
}

// CHECK-LABEL: func @reduction_takes_its_producer_and_consumer
// CHECK-NEXT:    lamina.fusion(%arg0) over [32, 32] reducing [0]
func.func @reduction_takes_its_producer_and_consumer(%x: !x) -> !u {
  %0 = lamina.apply mul(%x, %x) : (!x, !x) -> !u
  %1 = lamina.apply sum(%0) {dims = [0], keepdim = 0} : (!u) -> !u
  %2 = lamina.apply sqrt(%1) : (!u) -> !u
  return %2 : !u
}

// CHECK-LABEL: func @a_row_is_revisited_in_the_same_kernel
// CHECK-NEXT:    lamina.fusion(%arg0) over [32, 32] reducing [1]
func.func @a_row_is_revisited_in_the_same_kernel(%x: !x) -> !u {
  %0 = lamina.apply amax(%x) {dims = [1], keepdim = 1} : (!x) -> !u
  %1 = lamina.apply sub(%x, %0) : (!x, !u) -> !u
  return %1 : !u
}

// Here each row reads the results of all rows.
// CHECK-LABEL: func @other_rows_need_another_kernel
// CHECK-NEXT:    %[[MAX:.+]] = lamina.fusion(%arg0) over [32, 32] reducing [1]
// CHECK:         lamina.fusion(%arg0, %[[MAX]]) over [32, 32] reducing []
func.func @other_rows_need_another_kernel(%x: !x) -> !u {
  %0 = lamina.apply amax(%x) {dims = [1], keepdim = 0} : (!x) -> !u
  %1 = lamina.apply sub(%x, %0) : (!x, !u) -> !u
  return %1 : !u
}

// CHECK-LABEL: func @reductions_along_other_axes_stay_apart
// CHECK:         lamina.fusion(%arg0) over [32, 32] reducing [0]
// CHECK:         lamina.fusion(%arg0) over [32, 32] reducing [1]
func.func @reductions_along_other_axes_stay_apart(%x: !x) -> (!u, !u) {
  %0 = lamina.apply sum(%x) {dims = [0], keepdim = 0} : (!x) -> !u
  %1 = lamina.apply sum(%x) {dims = [1], keepdim = 0} : (!x) -> !u
  return %0, %1 : !u, !u
}

// CHECK-LABEL: func @a_result_that_is_read_transposed_is_stored_first
// CHECK-NEXT:    %[[EXP:.+]] = lamina.fusion(%arg0)
// CHECK:         lamina.fusion(%[[EXP]])
func.func @a_result_that_is_read_transposed_is_stored_first(%x: !x) -> !u {
  %0 = lamina.apply exp(%x) : (!x) -> !u
  %1 = lamina.apply view(%0) {sizes = [32, 32], axes = [1, 0], steps = [1, 1], offsets = [0, 0]} : (!u) -> !u
  %2 = lamina.apply add(%0, %1) : (!u, !u) -> !u
  return %2 : !u
}

// CHECK-LABEL: func @costly_work_is_not_repeated_under_a_broadcast
// CHECK-NEXT:    lamina.fusion(%arg1) over [32] reducing
// CHECK:         lamina.fusion({{.*}} over [32, 32]
func.func @costly_work_is_not_repeated_under_a_broadcast(%x: !x, %row: tensor<32xf32>) -> !u {
  %0 = lamina.apply exp(%row) : (tensor<32xf32>) -> !u
  %1 = lamina.apply add(%x, %0) : (!x, !u) -> !u
  return %1 : !u
}

// CHECK-LABEL: func @cheap_work_is_repeated_under_a_broadcast
// CHECK-NEXT:    lamina.fusion(%arg0, %arg1) over [32, 32]
func.func @cheap_work_is_repeated_under_a_broadcast(%x: !x, %row: tensor<32xf32>) -> !u {
  %0 = lamina.apply neg(%row) : (tensor<32xf32>) -> !u
  %1 = lamina.apply add(%x, %0) : (!x, !u) -> !u
  return %1 : !u
}

// CHECK-LABEL: func @a_library_call_reads_through_a_view
// CHECK-NEXT:    %[[VIEW:.+]] = lamina.apply view(%arg0)
// CHECK-NEXT:    %[[PRODUCT:.+]] = lamina.apply gemm(%arg0, %[[VIEW]])
// CHECK-NEXT:    lamina.fusion(%[[PRODUCT]])
func.func @a_library_call_reads_through_a_view(%x: !x) -> !u {
  %0 = lamina.apply view(%x) {sizes = [32, 32], axes = [1, 0], steps = [1, 1], offsets = [0, 0]} : (!x) -> !u
  %1 = lamina.apply gemm(%x, %0) : (!x, !u) -> !u
  %2 = lamina.apply exp(%1) : (!u) -> !u
  return %2 : !u
}

// CHECK-LABEL: func @an_update_iterates_over_its_value
// CHECK-NEXT:    lamina.fusion(%arg0, %arg1) over [32] reducing
// CHECK:         %[[EXP:.+]] = lamina.apply exp(
// CHECK-NEXT:    view_update(%{{.+}}, %[[EXP]])
func.func @an_update_iterates_over_its_value(%x: !x, %row: tensor<32xf32>) -> !u {
  %0 = lamina.apply exp(%row) : (tensor<32xf32>) -> !u
  %1 = lamina.apply view_update(%x, %0) {sizes = [32], axes = [1], steps = [1], offsets = [3, 0]} : (!x, !u) -> !u
  return %1 : !u
}

// CHECK-LABEL: func @the_base_of_an_update_is_never_inlined
// CHECK-NEXT:    %[[BASE:.+]] = lamina.apply view(%arg0)
// CHECK-NEXT:    lamina.fusion(%[[BASE]], %arg1)
// CHECK-NEXT:    ^bb0(%[[INSIDE:[^:]+]]:
// CHECK-NEXT:    scatter(%[[INSIDE]], %[[INSIDE]],
func.func @the_base_of_an_update_is_never_inlined(%x: !x, %index: tensor<32xi64>) -> !u {
  %row = lamina.apply view(%x) {sizes = [32], axes = [1], steps = [1], offsets = [3, 0]} : (!x) -> !u
  %0 = lamina.apply scatter(%row, %row, %index) {axes = [-1], accumulate = 0} : (!u, !u, tensor<32xi64>) -> !u
  return %0 : !u
}

// CHECK-LABEL: func @a_gather_is_done_before_its_table_is_scattered_to
// CHECK:         lamina.fusion
// CHECK:           gather(
// CHECK-NEXT:      lamina.yield
// CHECK:         lamina.fusion
// CHECK:           scatter(
func.func @a_gather_is_done_before_its_table_is_scattered_to(%u: tensor<32xf32>,
    %index: tensor<32xi64>) -> (!u {lamina.overwrites = [0], lamina.in_place_of = 0}) {
  %0 = lamina.apply gather(%u, %index) {axes = [-1], shape = [32]} : (tensor<32xf32>, tensor<32xi64>) -> !u
  %1 = lamina.apply scatter(%u, %0, %index) {axes = [-1], accumulate = 0} : (tensor<32xf32>, !u, tensor<32xi64>) -> !u
  return %1 : !u
}

// CHECK-LABEL: func @another_row_is_read_before_its_matrix_is_written
// CHECK:         lamina.fusion
// CHECK:           neg(
// CHECK:         lamina.fusion
// CHECK:           view_update(
func.func @another_row_is_read_before_its_matrix_is_written(%x: !x)
    -> (!u {lamina.overwrites = [0], lamina.in_place_of = 0}) {
  %0 = lamina.apply view(%x) {sizes = [32], axes = [1], steps = [1], offsets = [2, 0]} : (!x) -> !u
  %1 = lamina.apply neg(%0) : (!u) -> !u
  %2 = lamina.apply view_update(%x, %1) {sizes = [32], axes = [1], steps = [1], offsets = [3, 0]} : (!x, !u) -> !u
  return %2 : !u
}

// CHECK-LABEL: func @the_same_row_is_read_as_it_is_written
// CHECK:         lamina.fusion
// CHECK:           neg(
// CHECK-NEXT:      view_update(
func.func @the_same_row_is_read_as_it_is_written(%x: !x)
    -> (!u {lamina.overwrites = [0], lamina.in_place_of = 0}) {
  %0 = lamina.apply view(%x) {sizes = [32], axes = [1], steps = [1], offsets = [3, 0]} : (!x) -> !u
  %1 = lamina.apply neg(%0) : (!u) -> !u
  %2 = lamina.apply view_update(%x, %1) {sizes = [32], axes = [1], steps = [1], offsets = [3, 0]} : (!x, !u) -> !u
  return %2 : !u
}
