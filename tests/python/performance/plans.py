"""Prints a table of what the steady step of each workload compiles to on the given device."""

import sys

import lamina
from lamina.compiler._explain import graphs_of
from tools.bench.runners import RUNNERS
from tools.bench.workloads import WORKLOADS, lamina_step


def build(workload, device):
    """It is made on the host, since a simulated GPU would take minutes to draw the weights."""
    work = WORKLOADS[workload](lamina)
    if work.model is not None:
        work.model.to(device)
    work.inputs = tuple(x.detach().to(device).requires_grad_(x.requires_grad) for x in work.inputs)
    if work.leaves:
        work.leaves = tuple(x for x in work.inputs if x.requires_grad)
        work.output_grad = work.output_grad.to(device)
    return work


def row(workload, work):
    step = lamina_step(lamina, work, compiled=True)
    # The first step makes the optimizer's state. Nothing waits for a GPU, so a simulated one idles.
    with lamina.set_grad_enabled(work.grad_enabled):
        for _ in range(2):
            step(*work.inputs)
    graph = graphs_of(step)[-1]
    kinds = [kind for kind, _, _ in graph.steps()]
    kernels, calls = kinds.count("kernel"), kinds.count("library")
    others = len(kinds) - kernels - calls
    return f"{workload:16}{kernels:8}{calls:9}{others:7}{graph.planned_bytes() / 1024:11.0f}"


def table(device):
    # All are built first, since a copy to a GPU waits for the steps before it.
    built = {name: build(name, device) for name in WORKLOADS if name in RUNNERS["graph"].workloads}
    rows = [row(name, work) for name, work in built.items()]
    return "\n".join([f"{device:16} kernels  library  other  arena KiB", *rows, ""])


if __name__ == "__main__":
    print(table(sys.argv[1]), end="")
