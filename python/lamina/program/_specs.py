"""The notation for inputs, such as `f32[N,3,224,224]` or `masks={near: [bool[4], bool[2*M]]}`."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from lamina._core import _types

MOST_CHARACTERS = 100_000
MOST_DEPTH = 16
MOST_RANK = 16
MOST_ELEMENTS = 2**56

_SHORT_NAMES = {each._traits.short_name: each for each in _types.DTYPES.values()}
_DTYPES = _SHORT_NAMES | {str(each).rpartition(".")[2]: each for each in _SHORT_NAMES.values()}
_TOKEN = re.compile(r"""\s*([A-Za-z_]\w*|-?\d+|'[^']*'|"[^"]*"|\S|\Z)""", re.ASCII)


class SpecError(ValueError):
    """A mistake in `text`, from column `start` up to `end`."""

    def __init__(self, message: str, text: str, start: int, end: int) -> None:
        super().__init__(message)
        self.text, self.start, self.end = text, start, end


@dataclass(frozen=True)
class Dim:
    """`factor`, times the dynamic size `name` if there is one."""

    factor: int
    name: str | None = None


@dataclass(frozen=True)
class TensorSpec:
    """The type of one tensor."""

    dtype: _types.dtype
    dims: tuple[Dim, ...]

    def shape(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        """Given the value of each dynamic size."""
        return tuple(dim.factor * (sizes[dim.name] if dim.name else 1) for dim in self.dims)


type Nest = TensorSpec | list[Nest] | tuple[Nest, ...] | dict[str | int, Nest]


@dataclass(frozen=True)
class InputSpec:
    """One argument, which is passed by position unless it has a `keyword`."""

    nest: Nest
    keyword: str | None = None

    def build(self, make: Callable[[TensorSpec], Any]) -> Any:
        """The argument, with what `make` gives for each tensor, from left to right."""

        def build(nest: Nest) -> Any:
            if isinstance(nest, dict):
                return {key: build(item) for key, item in nest.items()}
            return make(nest) if isinstance(nest, TensorSpec) else type(nest)(map(build, nest))

        return build(self.nest)


def dynamic_dims(inputs: list[InputSpec]) -> list[Dim]:
    """The sizes that have a name, from left to right."""
    dims: list[Dim] = []
    for each in inputs:
        each.build(lambda tensor: dims.extend(dim for dim in tensor.dims if dim.name))
    return dims


def size_names(inputs: list[InputSpec]) -> list[str]:
    """The dynamic sizes, each once."""
    return list(dict.fromkeys(str(dim.name) for dim in dynamic_dims(inputs)))


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = list(_TOKEN.finditer(text))
        self.position = 0

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)][1]

    def take(self) -> str:
        self.position += 1
        return self.peek(-1)

    def accept(self, token: str) -> bool:
        return self.peek() == token and bool(self.take())

    def fail(self, message: str) -> NoReturn:
        raise SpecError(message, self.text, *self.tokens[self.position].span(1))

    def fail_expecting(self, wanted: str) -> NoReturn:
        self.fail(f"expected {wanted}, but found {repr(self.peek()) if self.peek() else 'the end'}")

    def expect(self, token: str) -> None:
        if not self.accept(token):
            self.fail_expecting(repr(token))

    def at_name(self) -> bool:
        return self.peek().isascii() and self.peek().isidentifier()

    def at_number(self) -> bool:
        return self.peek().isascii() and self.peek().removeprefix("-").isdigit()

    def whole(self) -> InputSpec:
        keyword = None
        if self.at_name() and self.peek(1) == "=":
            keyword, _ = self.take(), self.take()
        nest = self.nest(0)
        if self.peek():
            self.fail_expecting("the end (each argument has an --input of its own)")
        return InputSpec(nest, keyword)

    def items(self, closer: str) -> Iterator[None]:
        """Yields before each item of a list, which may end with a comma."""
        while not self.accept(closer):
            yield
            if not self.accept(",") and self.peek() != closer:
                self.fail_expecting(f"',' or {closer!r}")

    def nest(self, depth: int) -> Nest:
        if depth > MOST_DEPTH:
            self.fail(f"containers may nest {MOST_DEPTH} deep")
        if self.accept("["):
            return [self.nest(depth + 1) for _ in self.items("]")]
        if self.accept("("):
            return tuple([self.nest(depth + 1) for _ in self.items(")")])
        if not self.accept("{"):
            return self.tensor()
        entries: dict[str | int, Nest] = {}
        for _ in self.items("}"):
            key = self.key()
            if key in entries:
                self.position -= 1
                self.fail(f"the key {key!r} appears twice")
            self.expect(":")
            entries[key] = self.nest(depth + 1)
        return entries

    def key(self) -> str | int:
        if self.at_number():
            return self.number()
        if len(self.peek()) > 1 and self.peek()[0] in "'\"" and self.peek().isprintable():
            return self.take()[1:-1]
        return self.take() if self.at_name() else self.fail_expecting("a key")

    def number(self) -> int:
        if len(self.peek()) > 18:
            self.fail("a number may have 18 digits")
        return int(self.take())

    def tensor(self) -> TensorSpec:
        if self.peek() not in _DTYPES:
            self.fail_expecting(f"a dtype ({', '.join(_SHORT_NAMES)}), as in f32[8,3]")
        dtype = _DTYPES[self.take()]
        self.expect("[")
        dims: list[Dim] = []
        elements = 1
        for _ in self.items("]"):
            dims.append(self.dim())
            elements *= dims[-1].factor
            if len(dims) > MOST_RANK or elements > MOST_ELEMENTS:
                self.position -= 1
                self.fail(f"a tensor may have {MOST_RANK} dimensions and 2**56 elements")
        return TensorSpec(dtype, tuple(dims))

    def dim(self) -> Dim:
        if self.at_name():
            name = self.take()
            return Dim(self.factor() if self.accept("*") else 1, name)
        factor = self.factor()
        if not self.accept("*"):
            return Dim(factor)
        return Dim(factor, self.take()) if self.at_name() else self.fail_expecting("a name")

    def factor(self) -> int:
        if not self.at_number() or not self.peek().lstrip("0")[:1].isdigit():
            self.fail_expecting("a positive number, or a name such as N for a dynamic size")
        return self.number()


def parse(text: str) -> InputSpec:
    """Reads one argument, or raises `SpecError`."""
    if len(text) > MOST_CHARACTERS:
        raise SpecError(
            f"an input may have {MOST_CHARACTERS:,} characters", text[:40] + "...", 40, 43
        )
    return _Parser(text).whole()
