"""The bytecode of CPython 3.12. An instruction that is not listed here is `Action.UNKNOWN`."""

import dis
import functools
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from lamina._capture._cpython.vocabulary import Action, Bytecode, Handler, Instruction, Use

# Each action's instructions, with how many operands they take from the top of the stack.
_ACTIONS = {
    Action.READ_ATTRIBUTE: {"LOAD_ATTR": 1},
    Action.WRITE_ATTRIBUTE: {"STORE_ATTR": 2},
    Action.DELETE_ATTRIBUTE: {"DELETE_ATTR": 1},
    Action.WRITE_GLOBAL: {"STORE_GLOBAL": 1, "DELETE_GLOBAL": 0},
    Action.WRITE_CELL: {"STORE_DEREF": 1, "DELETE_DEREF": 0},
    Action.IMPORT: {"IMPORT_NAME": 2},
    Action.READ_ITEM: {"BINARY_SUBSCR": 2},
    Action.WRITE_ITEM: {"STORE_SUBSCR": 3},
    Action.WRITE_SLICE: {"STORE_SLICE": 4},
    Action.DELETE_ITEM: {"DELETE_SUBSCR": 2},
    Action.ITERATE: {
        "FOR_ITER": 1,
        "LIST_EXTEND": 1,
        "SEND": 2,
        "UNPACK_EX": 1,
        "UNPACK_SEQUENCE": 1,
    },
    Action.HAND_OVER: {"RETURN_VALUE": 1, "YIELD_VALUE": 1},
    Action.CONTAINS: {"CONTAINS_OP": 2},
    Action.HASH_ALL: {"SET_UPDATE": 1},
    Action.HASH: {"BUILD_MAP": 0, "BUILD_SET": 0, "MAP_ADD": 2, "SET_ADD": 1},
    Action.COMPARE: {"COMPARE_OP": 2},
    Action.SAME: {"IS_OP": 2},
    Action.MATCH_CLASS: {"MATCH_CLASS": 3},
    Action.ENTER: {"BEFORE_WITH": 1},
    Action.REPEAT: {"JUMP_BACKWARD": 0},
    Action.CALL: {"CALL": 2},
    Action.SPREAD_CALL: {"CALL_FUNCTION_EX": 3},
    Action.NONE: dict.fromkeys(
        """BINARY_OP BINARY_SLICE BUILD_CONST_KEY_MAP BUILD_LIST BUILD_SLICE BUILD_STRING
        BUILD_TUPLE CALL_INTRINSIC_1 CALL_INTRINSIC_2 CHECK_EG_MATCH CHECK_EXC_MATCH CLEANUP_THROW
        COPY COPY_FREE_VARS DELETE_FAST DICT_MERGE DICT_UPDATE END_FOR END_SEND EXTENDED_ARG
        FORMAT_VALUE GET_ITER GET_LEN GET_YIELD_FROM_ITER IMPORT_FROM JUMP_BACKWARD_NO_INTERRUPT
        JUMP_FORWARD KW_NAMES LIST_APPEND LOAD_ASSERTION_ERROR LOAD_CLOSURE LOAD_CONST LOAD_DEREF
        LOAD_FAST LOAD_FAST_AND_CLEAR LOAD_FAST_CHECK LOAD_GLOBAL LOAD_SUPER_ATTR MAKE_CELL
        MAKE_FUNCTION MATCH_KEYS MATCH_MAPPING MATCH_SEQUENCE NOP POP_EXCEPT POP_JUMP_IF_FALSE
        POP_JUMP_IF_NONE POP_JUMP_IF_NOT_NONE POP_JUMP_IF_TRUE POP_TOP PUSH_EXC_INFO PUSH_NULL
        RAISE_VARARGS RERAISE RESUME RETURN_CONST RETURN_GENERATOR STORE_FAST SWAP UNARY_INVERT
        UNARY_NEGATIVE UNARY_NOT WITH_EXCEPT_START""".split(),  # noqa: SIM905
        0,
    ),
}
_BY_NAME = {name: (action, n) for action, names in _ACTIONS.items() for name, n in names.items()}
# How much of the stack an instruction of `Action.NONE` may have let go of when it calls Python.
_MOST_POPPED = 4
_POPPED = {
    name: count
    for count, names in enumerate([
        "JUMP_BACKWARD LOAD_GLOBAL LOAD_NAME RESUME",
        """GET_ITER LOAD_ATTR POP_JUMP_IF_FALSE POP_JUMP_IF_TRUE POP_TOP STORE_FAST
        UNARY_INVERT UNARY_NEGATIVE UNARY_NOT UNPACK_SEQUENCE""",
        "BINARY_OP BINARY_SUBSCR COMPARE_OP CONTAINS_OP",
        "BINARY_SLICE LOAD_SUPER_ATTR",
    ])
    for name in names.split()
}  # fmt: skip

# The arguments of BINARY_OP from 13 on.
_UPDATES = "add and floordiv lshift matmul mul mod or pow rshift sub truediv xor".split()  # noqa: SIM905
_FIRST_UPDATE = 13
_REMAINDER = 6
_PRINT_OR_IMPORT_STAR = (1, 2)  # Arguments of CALL_INTRINSIC_1.

_MAKERS = frozenset(
    """BINARY_OP BINARY_SLICE BUILD_CONST_KEY_MAP BUILD_LIST BUILD_MAP BUILD_SET CALL
    CALL_FUNCTION_EX GET_ITER""".split()  # noqa: SIM905
)
_ENDS_BLOCK = frozenset(
    """JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT JUMP_FORWARD RAISE_VARARGS RERAISE RETURN_CONST
    RETURN_VALUE""".split()  # noqa: SIM905
)
_JUMPS = frozenset(dis.hasjrel)
# By how many bits of flags the argument is shifted, for those that have a name.
_NAME_SHIFTS = {"LOAD_ATTR": 1, "LOAD_GLOBAL": 1, "LOAD_SUPER_ATTR": 2}
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_SUPER_ATTR", "STORE_ATTR", "DELETE_ATTR", "IMPORT_FROM")


class _Raw(NamedTuple):
    offset: int
    following: int  # The offset of the next one.
    opcode: int
    name: str
    argument: int


_NOTHING = _Raw(0, 0, 0, "", 0)


class _Range(NamedTuple):
    start: int
    end: int
    target: int
    depth: int
    lasti: bool


def _raw_instructions(code: CodeType) -> Iterator[_Raw]:
    units, prefix = code.co_code, 0
    starts = [offset for offset in range(0, len(units), 2) if units[offset]]  # Caches are zeros.
    for offset, following in zip(starts, [*starts[1:], len(units)], strict=True):
        opcode, argument = units[offset], prefix | units[offset + 1]
        prefix = argument << 8 if opcode == dis.EXTENDED_ARG else 0
        yield _Raw(offset, following, opcode, dis.opname[opcode], argument)


def _target(jump: _Raw) -> int:
    return jump.following + 2 * (-jump.argument if "BACKWARD" in jump.name else jump.argument)


@functools.cache
def _stack_effect(opcode: int, argument: int, jump: bool) -> int:
    if dis.opname[opcode] == "RETURN_GENERATOR":
        return 1  # What the first `send` pushes.
    return dis.stack_effect(opcode, argument if opcode >= dis.HAVE_ARGUMENT else None, jump=jump)


def _depths(raws: dict[int, _Raw], ranges: list[_Range]) -> dict[int, int]:
    """That of the operand stack before each instruction that can be reached."""
    depths: dict[int, int] = {}
    pending = [(0, 0), *((each.target, each.depth + 1 + each.lasti) for each in ranges)]
    while pending:
        offset, depth = pending.pop()
        while offset not in depths:
            depths[offset] = depth
            _, offset, opcode, name, argument = raw = raws[offset]
            if opcode in _JUMPS:
                pending.append((_target(raw), depth + _stack_effect(opcode, argument, True)))
            if name in _ENDS_BLOCK:
                break
            depth += _stack_effect(opcode, argument, False)
    return depths


class _Decoder:
    def __init__(self, code: CodeType) -> None:
        self._code = code
        self._constants = code.co_consts
        own_cells = [name for name in code.co_cellvars if name not in code.co_varnames]
        self._slots = [*code.co_varnames, *own_cells, *code.co_freevars]
        self._raws = {raw.offset: raw for raw in _raw_instructions(code)}
        self._ranges = [_Range(*each) for each in dis.Bytecode(code).exception_entries]  # type: ignore[attr-defined]
        self._covering = {
            at: each for each in self._ranges for at in range(each.start, each.end, 2)
        }
        self._chains: dict[int, tuple[Handler, ...]] = {}

    def decode(self) -> Bytecode:
        depths = _depths(self._raws, self._ranges)
        handlers = {at: self._handlers(each) for at, each in self._covering.items()}
        instructions: dict[int, Instruction] = {}
        earlier = [_NOTHING] * 3
        targets = {_target(raw) for raw in self._raws.values() if raw.opcode in _JUMPS}
        for offset, raw in self._raws.items():
            if offset in targets:
                earlier = [
                    _NOTHING,
                    _NOTHING,
                    earlier[2] if earlier[2].name in _MAKERS else _NOTHING,
                ]
            instructions[offset] = self._instruction(raw, earlier, depths.get(offset), handlers)
            if raw.name != "EXTENDED_ARG":
                earlier = [earlier[1], earlier[2], raw]
        return Bytecode(instructions, handlers)

    def _handlers(self, covering: _Range) -> tuple[Handler, ...]:
        if covering.target not in self._chains:
            self._chains[covering.target] = ()
            outer = self._covering.get(covering.target)
            kind = self._kind_of_handler(self._raws[covering.target])
            own = () if kind is None else (Handler(kind, covering.depth - 1),)
            self._chains[covering.target] = own + (self._handlers(outer) if outer else ())
        return self._chains[covering.target]

    def _kind_of_handler(self, raw: _Raw) -> Any:
        if raw.name != "PUSH_EXC_INFO":
            return None  # The compiler's own, which passes the exception on.
        raw = self._raws[raw.following]
        if raw.name == "WITH_EXCEPT_START":
            return "with"
        while raw.name in ("BUILD_TUPLE", "EXTENDED_ARG", "LOAD_ATTR", "LOAD_GLOBAL"):
            if raw.name == "LOAD_GLOBAL" and self._name(raw) in ("BaseException", "Exception"):
                return "cleanup"
            raw = self._raws[raw.following]
        return "except" if raw.name == "CHECK_EXC_MATCH" else "cleanup"

    def _name(self, raw: _Raw) -> str:
        if raw.name.endswith("_DEREF"):
            return self._slots[raw.argument]
        return self._code.co_names[raw.argument >> _NAME_SHIFTS.get(raw.name, 0)]

    def _constant(self, raw: _Raw) -> Any:
        return self._constants[raw.argument] if raw.name in ("LOAD_CONST", "KW_NAMES") else ...

    def _instruction(
        self,
        raw: _Raw,
        earlier: list[_Raw],
        depth: int | None,
        handlers: dict[int, tuple[Handler, ...]],
    ) -> Instruction:
        base, units = len(self._slots), (raw.following - raw.offset) // 2
        if depth is None:
            return Instruction(
                units, Action.UNKNOWN, raw.name, (), False, base, 0, base, base, False
            )
        action, count, detail = self._action(raw, earlier)
        is_resumed = earlier[-1].name == "RESUME" and earlier[-1].argument != 0
        if (raw.name == "YIELD_VALUE" or is_resumed) and handlers.get(raw.offset):
            action, count = Action.SUSPEND, 1
        end = base + depth
        first = kept = end - count
        if action in (Action.NONE, Action.UNKNOWN):
            covering = self._covering.get(raw.offset)
            popped = _POPPED.get(raw.name, _MOST_POPPED)
            kept = max(end - popped, base + min(covering.depth if covering else 0, depth))
            first, count = base, 0
        elif action is Action.WRITE_CELL:
            first, count = raw.argument, 1
        elif action is Action.FORMAT:
            kept -= 1
        elif raw.name == "SEND":
            count = 1
        follows_maker = earlier[-1].name in _MAKERS and depth > 0
        following = self._raws.get(raw.following)
        is_entered = following is not None and following.name == "BEFORE_WITH"
        uses = self._uses(raw, earlier[-1], earlier[-2], action)
        return Instruction(
            units, action, detail, uses, follows_maker, first, count, end, kept, is_entered
        )

    def _action(self, raw: _Raw, earlier: list[_Raw]) -> tuple[Action, int, Any]:
        name, argument = raw.name, raw.argument
        action, count = _BY_NAME.get(name, (Action.UNKNOWN, 0))
        match name:
            case "CALL":
                # The end of a `with` pushes one None more than it counts. Its start was judged.
                if argument == 2 and all(self._constant(each) is None for each in earlier):
                    return Action.NONE, 0, None
                keywords = self._constant(earlier[-1]) if earlier[-1].name == "KW_NAMES" else ()
                return action, count + argument, keywords
            case "CALL_FUNCTION_EX":
                return action, count + (argument & 1), None
            case "BINARY_OP" if argument >= _FIRST_UPDATE:
                return Action.UPDATE, 2, f"__i{_UPDATES[argument - _FIRST_UPDATE]}__"
            case "BINARY_OP" if argument == _REMAINDER:
                return Action.FORMAT, 1, None
            case "BUILD_MAP":
                return action, 2 * argument, slice(None, None, 2)
            case "BUILD_SET":
                return action, argument, slice(None)
            case "MAP_ADD" | "SET_ADD":
                return action, count, slice(1)
            case "CALL_INTRINSIC_1" if argument in _PRINT_OR_IMPORT_STAR:
                return Action.UNKNOWN, 0, name
            case "LOAD_ATTR" | "LOAD_SUPER_ATTR" if self._name(raw) in ("__enter__", "__exit__"):
                return Action.SWITCH, 1 if name == "LOAD_ATTR" else 3, self._name(raw)
        has_name = action is not Action.UNKNOWN and name.endswith(
            ("ATTR", "GLOBAL", "DEREF", "NAME")
        )
        return action, count, self._name(raw) if has_name else name

    def _uses(self, raw: _Raw, last: _Raw, second_last: _Raw, action: Action) -> tuple[Use, ...]:
        if action is Action.UNKNOWN:
            return (Use("refused", "it defines a class, or has another rare instruction"),)
        if raw.name in _ATTRIBUTES:
            return (Use("attribute", self._name(raw)),)
        if raw.name.endswith(("_DEREF", "_GLOBAL")):
            return (Use("cell" if raw.name.endswith("_DEREF") else "global", self._name(raw)),)
        if raw.name == "IMPORT_NAME":
            is_relative = self._constant(second_last) != 0
            refusal = Use("refused", "it has a relative import")
            return (refusal if is_relative else Use("import", self._name(raw)),)
        if raw.name == "MATCH_CLASS":
            if raw.argument:
                return (Use("refused", "it matches the attributes of a class by position"),)
            return tuple(Use("attribute", name) for name in self._constant(last))
        return ()


def decode(code: CodeType) -> Bytecode:
    return _Decoder(code).decode()
