# DEFINE: %{compile} = lamina compile %s:exchange --input '[f32[2,3],f32[3]]'
# RUN: %{compile} --emit traced -o %t.mlir
# RUN: FileCheck %s --check-prefix=TRACED < %t.mlir
# RUN: %{compile} --emit typed | FileCheck %s --check-prefix=TYPED
# RUN: lamina-opt %t.mlir --infer-types --flatten-arguments --resolve-indexing \
# RUN:   | FileCheck %s --check-prefix=RESOLVED --implicit-check-not=lamina.setitem
# RUN: %{compile} --emit fused \
# RUN:   | FileCheck %s --check-prefix=FUSED --implicit-check-not=lamina.setitem

import lamina


def exchange(xs):
    branches = [lamina.relu, lamina.tanh]
    for i in range(len(xs)):
        xs[i] = branches[i](xs[i])
    return xs[0] + xs[1]


# TRACED: func @graph(%[[XS:[^:]+]]: !lamina.list<tensor<2x3xf32>, tensor<3xf32>>
# TRACED: %[[RELU:.+]] = lamina.apply relu(
# TRACED: %[[ONCE:.+]] = lamina.setitem %[[XS]][%{{.+}}] = %[[RELU]]
# TRACED-SAME: -> !lamina.unknown loc([[AT:#.+]])
# TRACED: %[[TANH:.+]] = lamina.apply tanh(
# TRACED: %[[TWICE:.+]] = lamina.setitem %[[ONCE]][%{{.+}}] = %[[TANH]]
# TRACED: %[[SUM:.+]] = lamina.apply add(%[[RELU]], %[[TANH]])
# TRACED: return %[[SUM]], %[[TWICE]]
# TRACED: [[LINE:#.+]] = loc("{{.*}}list_setitem.py":16:
# TRACED: [[LAYER:#.+]] = loc("{{.*}}"([[LINE]]))
# TRACED: [[AT]] = loc("relu"([[LAYER]]))

# TYPED-NOT:     lamina.unknown
# TYPED-COUNT-2: lamina.setitem {{.*}} -> !lamina.list<tensor<2x3xf32>, tensor<3xf32>>
# TYPED-NOT:     lamina.unknown

# RESOLVED: %[[RELU:.+]] = lamina.apply relu(%arg0)
# RESOLVED: %[[TANH:.+]] = lamina.apply tanh(%arg1)
# RESOLVED: %[[LIST:.+]] = lamina.list(%[[RELU]], %[[TANH]])
# RESOLVED: return %{{.+}}, %[[LIST]]

# FUSED: func @graph(%arg0: tensor<2x3xf32>{{.*}}, %arg1: tensor<3xf32>
# FUSED-SAME: -> (tensor<2x3xf32>, tensor<2x3xf32>, tensor<3xf32>)
# FUSED-SAME: lamina.updates = [0]
# FUSED: lamina.fusion(
