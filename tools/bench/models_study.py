"""Public models: inference beside the engines, and training beside PyTorch."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tools.bench import engines, public_models, references
from tools.bench.limits import Limits
from tools.bench.runners import RunError
from tools.bench.speed import Comparison, Race
from tools.bench.tables import RATIO, Column, doubts, section, time_columns

_TITLES = {
    "inference": "Milliseconds for inference on one input, in float32",
    "training": "Milliseconds for a step of training, in float32",
    "bfloat16": "Milliseconds for a step of training, under autocast to bfloat16",
}
_SHARE = "lamina, % of the limit"

# How far a first step may be from PyTorch's in float32, and third steps ("checksum") from each
# other. Rounding flips ReLUs, and a net with batch norm magnifies that: between PyTorch's
# own two memory layouts, Inception's gradients differ by a tenth.
_TOLERANCES = {
    "inference": {"checksum": 1e-3, "output": 2e-3},
    "training": {"checksum": 1e-2, "loss": 1e-4, "gradient norms": 1e-2, "gradients": 0.3},
    "bfloat16": {"checksum": 5e-2, "loss": 5e-2, "gradient norms": 0.2},
}
# Rounding can change which boxes a detector keeps, and each framework draws its own to learn from.
_SAMPLED = {"checksum": 0.15, "loss": 0.1, "gradient norms": 0.2}
_DETECTOR_TOLERANCES = {
    "inference": {"checksum": 1e-2, "output": 2e-2},
    "training": _SAMPLED,
    "bfloat16": _SAMPLED,
}


def competitors(task: str, by_name: bool) -> list[str]:
    """Some runners take part only if they are asked for `by_name`, to keep the study short."""
    usual = (
        ["graph", "eager", *engines.ENGINES] if task == "inference" else ["graph", "torch-tuned"]
    )
    return [*usual, "eager", "torch", "torch-tuned"] if by_name else usual


def compare(
    race: Race, models: Sequence[str], tasks: Mapping[str, list[str]], torch_python: Path | None
) -> Iterator[Comparison]:
    """`tasks` has the competitors in each. Without PyTorch, it uses the references that exist."""
    for task, runners in tasks.items():
        for model in models:
            try:
                reference = references.reference(model, task, torch_python)
            except RunError as error:
                yield Comparison(f"{model}/{task}", problems=[str(error)])
                continue
            comparison = race(f"{model}/{task}", runners)
            is_detector = isinstance(public_models.MODELS[model], public_models.Detector)
            tolerances = dict((_DETECTOR_TOLERANCES if is_detector else _TOLERANCES)[task])
            comparison.check_checksums(tolerances.pop("checksum"))
            comparison.check_fingerprints(tolerances, reference)
            if reference:
                comparison.facts["flops"] = reference["flops"]
            yield comparison


def _columns(limit: float) -> dict[str, Column]:
    def share(comparison: Comparison, runner: str | None) -> float | None:
        flops, ms = comparison.facts.get("flops"), comparison.ms(runner) if runner else None
        return (
            100 * flops / (ms / 1e3) / limit if flops and ms and not comparison.problems else None
        )

    return {
        "GFLOP": lambda comparison: comparison.facts.get("flops", 0) / 1e9 or None,
        **time_columns(),
        _SHARE: lambda comparison: share(comparison, "graph"),
        "Best peer, %": lambda comparison: share(comparison, comparison.best_peer()),
    }


def tables(limits: Limits, comparisons: Sequence[Comparison]) -> str:
    """FLOPs are those of direct convolutions and unmasked attention, so a share can pass 100%."""
    text = f"{limits}\n\n"
    for task, title in _TITLES.items():
        columns = _columns(limits.bfloat16 if task == "bfloat16" else limits.float32)
        rows = [each for each in comparisons if each.workload.endswith(f"/{task}")]
        text += section(f"{title}; the best peer is in bold.", columns, rows, [RATIO, _SHARE])
    if unchecked := [f"`{c.workload}`" for c in comparisons if c.runs and not c.facts]:
        text += f"PyTorch's results and FLOPs are not known for {', '.join(unchecked)}.\n\n"
    return (text + doubts(comparisons)).removesuffix("\n")
