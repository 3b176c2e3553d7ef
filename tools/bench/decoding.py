"""Times lamina's Llama as it reads a prompt, and then writes tokens one by one."""

import time
from typing import Any

import lamina
from lamina import Tensor
from tools.bench import common, limits
from tools.bench.llama import Llama, Sizes
from tools.bench.runners import Figures
from tools.bench.workloads import seeded

PRECISIONS = ("float32", "bfloat16", "int8", "int4", "int8-bfloat16", "int4-bfloat16")
PROMPT, WRITTEN = 256, 32
_ROOM = 384
# How far the last logits may be from those of reading the whole text at once.
_TOLERANCES = {name: 0.1 if name.endswith("bfloat16") else 1e-3 for name in PRECISIONS}


def random_llama() -> Llama:
    """It has the sizes of SmolLM2-135M."""
    model: Llama = seeded(lamina, Llama(Sizes(), _ROOM), repeat=True)
    return model.eval()


def in_precision(model: Llama, precision: str) -> Llama:
    """Changes `model` in place. Activations are float32, unless a dtype is named."""
    for part in precision.split("-"):
        if part.startswith("int"):
            lamina.quantize(model, part)
        else:
            model.to(getattr(lamina, part))
    return model


class Decoder:
    """Greedy decoding. `tokens` has the text so far, and `logits` those of its last token."""

    def __init__(self, model: Llama, compiled: bool) -> None:
        def step(tokens: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
            logits = model(tokens, positions)
            return logits, logits.argmax(-1)

        self._model = model
        self._step: Any = lamina.compile(step, fullgraph=True, dynamic=False) if compiled else step
        self._prompt = lamina.tensor(common.labels("prompt", model.sizes.vocabulary, 1, PROMPT))

    @lamina.no_grad()
    def read(self) -> None:
        """Starts again from the prompt."""
        self.logits, token = self._step(self._prompt, lamina.arange(PROMPT))
        self.tokens = [self._prompt, token]

    @lamina.no_grad()
    def write(self) -> None:
        """Writes `WRITTEN` tokens after the prompt, in place of any earlier ones."""
        del self.tokens[2:]
        for position in range(PROMPT, PROMPT + WRITTEN):
            self.logits, token = self._step(self.tokens[-1], lamina.tensor([position]))
            self.tokens.append(token)

    @lamina.no_grad()
    def error(self) -> float:
        """How far `logits` are from those of reading the text at once, which uses other kernels."""
        text = lamina.cat(self.tokens[:-1], 1)
        expected = self._model(text, lamina.arange(text.shape[1]))
        return common.distance(self.logits.float().numpy(), expected.float().numpy())


def weight_bytes(model: Llama) -> int:
    """What is read for each token: all but the embedding, which is counted as the head."""
    state = model.state_dict()
    return sum(state[key].nbytes for key in state if not key.startswith("embed_tokens."))


def measure(precision: str, compiled: bool, seconds: float) -> Figures:
    """`median_ms` is the time to write one token, and `read_ms` that to read the prompt."""
    model = in_precision(random_llama(), precision)
    decoder = Decoder(model, compiled)
    start = time.perf_counter()
    decoder.read()
    decoder.write()
    first = time.perf_counter() - start
    for _ in range(2 + common.RECORDING_CALLS):
        decoder.read()
    reading = common.sample(decoder.read, seconds, least_samples=3)
    writing = common.sample(decoder.write, seconds, least_samples=3)
    memory_speed = limits.memory_speed()
    if (error := decoder.error()) > _TOLERANCES[precision]:
        raise SystemExit(f"the logits of writing are off by {error:.2g} from those of reading")
    return {
        "version": lamina.__version__,
        "median_ms": writing["median_ms"] / WRITTEN,
        "read_ms": reading["median_ms"],
        "weight_bytes": weight_bytes(model),
        "memory_speed": memory_speed,
        "foreign_cores": max(reading["foreign_cores"], writing["foreign_cores"]),
        "first_text_s": round(first, 3),
        "error": error,
    }
