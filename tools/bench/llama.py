"""A Llama with a cache of fixed size. Its attributes are named as the published weights are."""

from typing import NamedTuple

import lamina
from lamina import Tensor, nn
from lamina.nn import functional as F


class Sizes(NamedTuple):
    """The defaults are those of SmolLM2-135M."""

    layers: int = 30
    width: int = 576
    hidden: int = 1536
    heads: int = 9
    kv_heads: int = 3
    vocabulary: int = 49152
    rope_base: float = 1e5
    epsilon: float = 1e-5

    @property
    def head(self) -> int:
        """The width of one head."""
        return self.width // self.heads


class Places(NamedTuple):
    """What every layer needs to know of where the tokens stand."""

    positions: Tensor  # [length]
    cos: Tensor  # [length, head / 2]
    sin: Tensor
    visible: Tensor  # [length, room]

    def rotate(self, x: Tensor) -> Tensor:
        """The rotary embedding, which pairs the two halves of a head."""
        a, b = x.chunk(2, -1)
        return lamina.cat([a * self.cos - b * self.sin, b * self.cos + a * self.sin], -1)


class Attention(nn.Module):
    """Stores the keys and values of `[1, length, width]`, and reads all up to each position."""

    keys: Tensor
    values: Tensor

    def __init__(self, sizes: Sizes, room: int) -> None:
        super().__init__()
        self.head = sizes.head
        self.q_proj = nn.Linear(sizes.width, sizes.width, bias=False)
        self.k_proj = nn.Linear(sizes.width, sizes.kv_heads * sizes.head, bias=False)
        self.v_proj = nn.Linear(sizes.width, sizes.kv_heads * sizes.head, bias=False)
        self.o_proj = nn.Linear(sizes.width, sizes.width, bias=False)
        for name in ("keys", "values"):
            cache = lamina.zeros(1, sizes.kv_heads, room, sizes.head)
            self.register_buffer(name, cache, persistent=False)

    def forward(self, x: Tensor, places: Places) -> Tensor:
        parts = self.q_proj(x), self.k_proj(x), self.v_proj(x)
        q, k, v = (part.unflatten(-1, (-1, self.head)).transpose(1, 2) for part in parts)
        self.keys.index_copy_(2, places.positions, places.rotate(k))
        self.values.index_copy_(2, places.positions, v)
        mixed = F.scaled_dot_product_attention(
            places.rotate(q), self.keys, self.values, places.visible, enable_gqa=True
        )
        x = self.o_proj(mixed.transpose(1, 2).flatten(2))
        return x


class FeedForward(nn.Module):
    """Computes `down(silu(gate(x)) * up(x))`."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(sizes.width, sizes.hidden, bias=False)
        self.up_proj = nn.Linear(sizes.width, sizes.hidden, bias=False)
        self.down_proj = nn.Linear(sizes.hidden, sizes.width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = self.down_proj(F.silu(self.gate_proj(x)) * self.up_proj(x))
        return x


class Layer(nn.Module):
    """Adds attention and then a feed-forward layer to its input, each after a norm."""

    def __init__(self, sizes: Sizes, room: int) -> None:
        super().__init__()
        self.input_layernorm = nn.RMSNorm(sizes.width, sizes.epsilon)
        self.self_attn = Attention(sizes, room)
        self.post_attention_layernorm = nn.RMSNorm(sizes.width, sizes.epsilon)
        self.mlp = FeedForward(sizes)

    def forward(self, x: Tensor, places: Places) -> Tensor:
        x = x + self.self_attn(self.input_layernorm(x), places)
        x = x + self.mlp(self.post_attention_layernorm(x))
        return x


class Llama(nn.Module):
    """Maps tokens `[1, length]` at `positions` `[length]`, all below `room`, to logits.

    They are those of the last token, `[1, 1, vocabulary]`, or with `every` those of each.
    """

    def __init__(self, sizes: Sizes, room: int) -> None:
        super().__init__()
        self.sizes, self.room = sizes, room
        self.embed_tokens = nn.Embedding(sizes.vocabulary, sizes.width)
        self.layers = nn.ModuleList(Layer(sizes, room) for _ in range(sizes.layers))
        self.norm = nn.RMSNorm(sizes.width, sizes.epsilon)
        self.lm_head = nn.Linear(sizes.width, sizes.vocabulary, bias=False)
        self.lm_head.weight = self.embed_tokens.weight

    def forward(self, tokens: Tensor, positions: Tensor, every: bool = False) -> Tensor:
        x: Tensor = self.embed_tokens(tokens)
        rates = self.sizes.rope_base ** (-lamina.arange(0, self.sizes.head, 2) / self.sizes.head)
        angles = positions[:, None] * rates
        visible = lamina.arange(self.room) <= positions[:, None]
        places = Places(positions, angles.cos().to(x.dtype), angles.sin().to(x.dtype), visible)
        for layer in self.layers:
            x = layer(x, places)
        x = self.lm_head(self.norm(x if every else x[:, -1:]))
        return x

    def load_published(self, state: dict[str, Tensor]) -> None:
        """Takes a `state_dict` of the `transformers` package, which leaves a tied head out."""
        state = {key.removeprefix("model."): tensor for key, tensor in state.items()}
        self.load_state_dict(state | {"lm_head.weight": state["embed_tokens.weight"]})
