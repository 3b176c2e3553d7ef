# DEFINE: %{compile} = lamina compile %s:Net --input 'f32[N,3]' --range N=1:16
# RUN: %{compile} --emit traced | lamina-opt | FileCheck %s --check-prefix=TRACED
# RUN: %{compile} --emit typed | lamina-opt | FileCheck %s --check-prefix=TYPED
# RUN: %{compile} --emit fused | lamina-opt | FileCheck %s --check-prefix=FUSED
# RUN: %{compile} --emit llvm -o %t.ll && llvm-as %t.ll -o %t.bc
# RUN: FileCheck %s --check-prefix=LLVM < %t.ll
# RUN: %{compile} --emit ptx --target sm_90 -o %t.ptx && ptxas -arch=sm_90 %t.ptx -o %t.cubin
# RUN: FileCheck %s --check-prefix=PTX < %t.ptx
# RUN: %{compile} --emit dot | FileCheck %s --check-prefix=DOT
# RUN: %{compile} --emit program > %t.lamina
# RUN: lamina compile %t.lamina --emit fused | lamina-opt | FileCheck %s --check-prefix=FUSED

from lamina import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(3, 4)

    def forward(self, x):
        return self.head(x).sin().softmax(1)


# TRACED: lamina.sizes = ["N"]
# TRACED-SAME: head.bias = dense_resource
# TRACED: func @graph(%arg0: tensor<?x3xf32, #lamina.tensor<sizes = ["s0"]>>
# TRACED-SAME: {lamina.weight = "head.weight"}
# TRACED-SAME: lamina.ranges = {{\[\[}}2, 16]]
# TRACED: func @graph_N_1(%arg0: tensor<1x3xf32>
# TRACED: lamina.apply linear({{.*}} -> tensor<1x4xf32>

# TYPED: func @graph_N_1
# TYPED: lamina.apply softmax({{.*}} -> tensor<1x4xf32>

# FUSED: func @graph(
# FUSED-NEXT: lamina.apply view(
# FUSED-NEXT: lamina.apply gemm(
# FUSED-NEXT: lamina.fusion({{.*}} over ["s0", 4] reducing [1]

# LLVM: target triple = "x86_64
# LLVM: define void @{{.*}}_0_kernel(
# LLVM: define void @{{.*}}_1_kernel(

# PTX: .target sm_90
# PTX-NOT: .target
# PTX: .entry {{.*}}_0_reduce(

# DOT: digraph
# DOT: [[X:n[0-9]+]] [label="x"
# DOT: [[GEMM:n[0-9]+]] [label="gemm\nhead.bias\nstages.py:22"
# DOT: [[X]] -> [[GEMM]] [label="f32[N,3]"]
# DOT: [label="result"
