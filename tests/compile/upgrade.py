# IR in the spelling of an earlier release is printed in today's, which `lamina-opt` reads.
# RUN: sed -n '/^!x/,/^}/p' %s > %t.mlir
# RUN: lamina compile %t.mlir --emit traced --target sm_90 | lamina-opt | FileCheck %s
# RUN: sed 's/"s0"/"s0", "s1"/' %t.mlir > %t.bad.mlir
# RUN: not lamina compile %t.bad.mlir 2>&1 | FileCheck %s --check-prefix=BAD

IR = """
!x = tensor<?xf32, {device = "cuda:0", sizes = ["s0"]}>
!flag = tensor<i1, {device = "cuda:0"}>
func.func @graph(%flag: !flag, %items: !lamina.list<!x>) -> !lamina.list<!x> {
  %0 = lamina.if(%flag, %items) {
  ^bb0(%_: !flag, %inner: !lamina.list<!x>):
    lamina.yield %inner : !lamina.list<!x>
  } : (!flag, !lamina.list<!x>) -> !lamina.list<!x>
  return %0 : !lamina.list<!x>
}
"""

# CHECK: func @graph(%arg0: [[FLAG:tensor<i1, #lamina.tensor<device = "cuda:0">>]],
# CHECK-SAME: !lamina.list<tensor<?xf32, #lamina.tensor<device = "cuda:0", sizes = ["s0"]>>>
# CHECK: ^bb0(%{{.+}}: [[FLAG]],

# BAD: one entry in `sizes` for each of its 1 dynamic sizes, but got 2
