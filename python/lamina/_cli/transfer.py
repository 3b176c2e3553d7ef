"""Loading weights that were saved from a wrapped model, or trained for other classes."""

import collections
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from lamina import Tensor, nn
from lamina._cli.pretrained import Pretrained
from lamina._cli.text import listed

# A batch norm's count of batches, which older files and frozen norms lack.
_COUNTER = ".num_batches_tracked"


def unwrapped(state: dict[str, Any], own: Collection[str]) -> tuple[dict[str, Any], str]:
    """The tensors under the prefix with which most keys are among `own`, and that prefix."""
    if all(key in own for key in state):
        return state, ""
    # torch.compile adds this wherever the compiled module sits.
    plain = {key.replace("_orig_mod.", ""): value for key, value in state.items()}
    votes = collections.Counter({"": 0})
    for key in plain:
        starts = [0, *(i + 1 for i, letter in enumerate(key) if letter == ".")]
        votes.update(key[:start] for start in starts if key[start:] in own)
    prefix = votes.most_common(1)[0][0]
    inner = {key[len(prefix) :]: value for key, value in plain.items() if key.startswith(prefix)}
    return inner, prefix


def load(
    model: nn.Module,
    weights: Pretrained,
    classes: Sequence[str],
    head: Sequence[str],
    optional: tuple[str, ...] = (),
) -> str:
    """Loads all that fits, and says what did not. Raises if the weights are another model's.

    `head` has the keys of the tensors with rows for each class. Keys that start with one of
    `optional` may be absent from the model or from the weights.
    """
    own = model.state_dict()
    state, prefix = unwrapped(weights.state, own)
    given = [key for key in head if isinstance(state.get(key), Tensor)]
    count = len(state[given[0]]) * len(classes) // len(own[given[0]]) if given else 0
    rows = _rows(classes, weights.classes, count)
    new_head = {key: own[key] for key in head}
    for key in given:
        new_head[key] = _with_rows(own[key], state[key], rows, count)

    if head and not given:
        optional += _replaceable(head[0], own)

    def mismatch(reason: str) -> ValueError:
        return ValueError(
            f"'{weights.name}' does not fit the model: {reason}; name the model that it is for "
            "with --model"
        )

    for key, value in (state | new_head).items():
        if isinstance(value, Tensor) and key in own and value.shape != own[key].shape:
            raise mismatch(f"its '{key}' is {list(value.shape)}, not {list(own[key].shape)}")
    missing, unused = (
        [key for key in keys if not key.endswith(_COUNTER)]
        for keys in model.load_state_dict(state | new_head, strict=False)
    )
    if lacking := [key for key in missing if not key.startswith(optional)]:
        raise mismatch(f"it lacks {listed(lacking, 3)}")
    # More layers inside a part that the model has are those of a deeper model.
    parts = {key.partition(".")[0] for key in own}
    extra = [key for key in unused if key.partition(".")[0] in parts]
    if extra := [key for key in extra if not key.startswith(optional)]:
        raise mismatch(f"the model has no {listed(extra, 3)}")

    notes = [f"weights: {listed([weights.name])}" + f", under '{listed([prefix])}'" * bool(prefix)]
    if head:
        notes.append(_about_head(_layers(head), classes, rows, count))
    if missing:
        notes.append(f"{_layers(missing)} start afresh")
    if unused:
        notes.append(f"not used: {_layers(unused)}")
    return "; ".join(notes)


def _replaceable(key: str, own: Collection[str]) -> tuple[str, ...]:
    """The prefix of a head that may be built otherwise, as with `fc = Sequential(...)`."""
    prefix = re.sub(r"(\.\d+)+$", "", key.rpartition(".")[0]) + "."
    inside = [each for each in own if each.startswith(prefix)]
    # A model may keep its body in the same Sequential, and that must fit.
    return (prefix,) if 2 * len(inside) <= len(own) else ()


def _rows(classes: Sequence[str], known: Sequence[str] | None, count: int) -> dict[int, int]:
    """For each class that the weights have learned, its row there."""
    if known is None or len(known) != count or list(known) == list(classes):
        return {row: row for row in range(count)} if count == len(classes) else {}
    old = {name: row for row, name in enumerate(known)}
    return {row: old[name] for row, name in enumerate(classes) if name in old}


def _with_rows(fresh: Tensor, given: Tensor, rows: Mapping[int, int], count: int) -> Tensor:
    if not rows:
        return fresh
    if given.shape[1:] != fresh.shape[1:]:
        return given  # The caller reports it.
    each, result = len(given) // count, fresh.clone()
    new, old = (
        [row * each + i for row in side for i in range(each)] for side in (rows, rows.values())
    )
    result[new] = given[old].to(result.dtype)
    return result


def _layers(keys: Sequence[str]) -> str:
    return listed(list(dict.fromkeys(key.rpartition(".")[0] or key for key in keys)), 3)


def _about_head(layers: str, classes: Sequence[str], rows: Mapping[int, int], count: int) -> str:
    if len(rows) == len(classes):
        return f"the head ({layers}) is kept"
    if rows:
        new = [name for row, name in enumerate(classes) if row not in rows]
        return f"the head ({layers}) is reset for the new classes {listed(new)}"
    reason = f"the weights have {count:,} other classes" if count else "the weights have none"
    return f"the head ({layers}) is reset for {len(classes):,} classes, since {reason}"
