// RUN: lamina-opt %s --infer-types --split-input-file --verify-diagnostics

func.func @a_loop_keeps_its_types(%flag: tensor<i1>, %x: tensor<4xf32>) {
  // expected-error @below {{an iteration changes the type of what the loop carries}}
  %last:2 = lamina.while(%flag, %x) {
  ^bb0(%again: tensor<i1>, %inner: tensor<4xf32>):
    %sum = lamina.apply sum(%inner) {dims = [0], keepdim = 0} : (tensor<4xf32>) -> !lamina.unknown
    lamina.yield %again, %sum : tensor<i1>, !lamina.unknown
  } : (tensor<i1>, tensor<4xf32>) -> (!lamina.unknown, !lamina.unknown)
  return
}

// -----

func.func @a_declared_type_is_checked_once_its_operand_is_known(%x: tensor<4xf32>) {
  %y = lamina.apply neg(%x) : (tensor<4xf32>) -> !lamina.unknown
  // expected-error @below {{exp gives f32[4], but its result is f32[5]}}
  %z = lamina.apply exp(%y) : (!lamina.unknown) -> tensor<5xf32>
  return
}

// -----

func.func @a_loop_carries_its_condition(%flag: tensor<i1>) {
  // expected-error @below {{must carry its condition}}
  lamina.while(%flag) {
  ^bb0(%again: tensor<i1>):
    lamina.yield
  } : (tensor<i1>) -> ()
  return
}

// -----

func.func @a_condition_is_one_bool(%mask: tensor<2xi1>) {
  // expected-error @below {{needs a 0-d bool tensor as its condition}}
  lamina.if(%mask) {
  ^bb0(%inner: tensor<2xi1>):
    lamina.yield
  } : (tensor<2xi1>) -> ()
  return
}

// -----

func.func @a_body_takes_every_input(%flag: tensor<i1>, %x: tensor<4xf32>) {
  // expected-error @below {{source has 2 operands, but target successor needs 1}}
  lamina.if(%flag, %x) {
  ^bb0(%inner: tensor<i1>):
    lamina.yield
  } : (tensor<i1>, tensor<4xf32>) -> ()
  return
}
