"""How well the pretrained SmolLM2-135M predicts Python's reference manual, in each precision."""

import math
from pydoc_data.topics import topics

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import lamina
from lamina import Tensor
from lamina.nn import functional as F
from tools.bench.decoding import in_precision
from tools.bench.llama import Llama, Sizes

_REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Long topics that are mostly prose. The start of each is read as a text of its own.
_TOPICS = (
    "assignment",
    "calls",
    "comparisons",
    "customization",
    "execmodel",
    "function",
    "import",
    "types",
)
_LENGTH = 512


def measure(precision: str) -> float:
    """Downloads the weights on first use."""
    tokenizer = Tokenizer.from_file(hf_hub_download(_REPOSITORY, "tokenizer.json"))
    model = Llama(Sizes(), _LENGTH).eval()
    model.load_published(lamina.load(hf_hub_download(_REPOSITORY, "model.safetensors")))
    in_precision(model, precision)

    @lamina.compile(fullgraph=True)
    def loss(tokens: Tensor) -> Tensor:
        logits = model(tokens[None, :-1], lamina.arange(_LENGTH), every=True)
        return F.cross_entropy(logits[0].float(), tokens[1:])

    texts = (" ".join(topics[name].split()) for name in _TOPICS)  # Without the hard line breaks.
    with lamina.no_grad():
        losses = [loss(lamina.tensor(tokenizer.encode(t).ids[: _LENGTH + 1])).item() for t in texts]
    return math.exp(sum(losses) / len(losses))
