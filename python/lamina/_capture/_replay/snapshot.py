"""Finds all that a call with some read set can reach, and makes guards of it."""

import _thread
import abc
import builtins
import sys
import threading
import types
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from lamina import _C, _core
from lamina._C import replay as core
from lamina._capture._code import Rewritten, known
from lamina._capture._replay import natives
from lamina._capture._replay.read_set import Declined, ReadSet
from lamina._capture._speculation.effects import Effect, effect_of, name_of
from lamina._core import _types
from lamina._core._marks import RuntimeScalar
from lamina._core._tensor import Tensor

# Beyond this, guards would cost more than they can save.
_MOST_PARTS = 500_000

# What Python and its library keep in every class or module. Code reads these only by name.
_UNUSED = frozenset([
    "__annotations__", "__builtins__", "__dataclass_fields__", "__dataclass_params__", "__loader__",
    "__orig_bases__", "__parameters__", "__spec__", "_abc_impl",
])  # fmt: skip


class _Node(NamedTuple):
    value: Any
    name: str  # The last name on the way to it.
    is_kept: bool


class Label(NamedTuple):
    """Names an object without holding it."""

    place: str
    kind: str  # Empty for a namespace.
    name: str

    def __str__(self) -> str:
        way = f" that it reaches through `{self.name}`" if self.name else ""
        return f"a {self.kind}{way}" if self.kind else "a global variable"


class Snapshot:
    """Holds the objects that it has found, so it should not outlive the call."""

    def __init__(self, root: object, read_set: ReadSet, *, rates_vary: bool = True) -> None:
        self.guards = core.new_guards()
        # Functions without arguments, and what each must go on returning.
        self.settings: dict[Callable[[], object], object] = {}
        # For each random generator, its position among the picks and that among the variables.
        self.generators: list[tuple[int, int]] = []

        self._read_set = read_set
        self._names = frozenset(read_set.attributes | {"__getattr__"})
        self._opens_all = read_set.opens_all()
        self._rates_vary = rates_vary
        self._nodes = [_Node(root, "", False)]
        self._positions = {id(root): 0}
        self._links: Counter[int] = Counter()
        # The dicts that hold a `RuntimeScalar`, and the lists of them, each with its key.
        self._groups: dict[int, str] = {}
        self._filters = {key: frozenset(names) for key, names in read_set.namespaces.items()}
        self._added = self._part_count = self._variable_count = 0

        for kind in (Tensor, _types.Size, _types.device, _types.dtype):
            self._keep(kind)  # The core makes their instances.
        if read_set.imports:
            self._filters[id(sys.modules)] = frozenset(read_set.imports)
            self._keep(sys.modules)
        self._add_all()
        for namespace in read_set.namespaces.keys() - self._positions.keys():
            self._keep(self._module_namespace(namespace))
        self._add_all()
        self._require_all_code_found()

    def has_shared_groups(self) -> bool:
        """Whether a learning rate can be reached in some way besides through its optimizer."""
        return any(self._links[group] > 1 for group in self._groups)

    def pin(self, identities: set[int]) -> None:
        """Makes the guards insist on these very objects."""
        for identity in identities & self._positions.keys():
            self.guards.pin(self._positions[identity])

    def labels(self) -> list[Label]:
        """For each node, what a message can say of it."""
        places = self._read_set.places
        return [
            Label(
                places.get(name, ""),
                "" if id(value) in self._filters else type(value).__name__,
                name,
            )
            for value, name, _ in self._nodes
        ]

    def _module_namespace(self, identity: int) -> dict[str, Any]:
        """The globals of code that lamina itself has called."""
        module = sys.modules.get(str(self._read_set.modules[identity]))
        if module is None or id(vars(module)) != identity:
            raise Declined("", "it runs a function that it cannot be seen to reach")
        return vars(module)

    def _require_all_code_found(self) -> None:
        """Code that only the core holds, or that a signal has run, may use what is not guarded."""
        functions = (value for value, _, _ in self._nodes if type(value) is types.FunctionType)
        found = {id(function.__code__) for function in functions}
        codes = self._read_set.codes.values()
        found.update(id(constant) for code in codes for constant in code.co_consts)
        for code in codes:
            is_rewritten = bool(code.co_consts) and code.co_consts[-1] is Rewritten
            is_dataclass = code.co_qualname.startswith("__create_fn__.")
            is_made = is_rewritten or is_dataclass
            if id(code) not in found and not is_made and known(code).is_users:
                raise Declined("", f"it runs `{code.co_qualname}`, which it does not name")

    def _keep(self, value: object) -> None:
        if id(value) not in self._positions:
            self._positions[id(value)] = len(self._nodes)
            self._nodes.append(_Node(value, "", True))

    def _node(self, value: object, name: str) -> int:
        self._links[id(value)] += 1
        position = self._positions.setdefault(id(value), len(self._nodes))
        if position == len(self._nodes):
            self._nodes.append(_Node(value, name, core.native_base(type(value)) in natives.KEPT))
        return position

    def _rule(self, value: Any, name: str) -> int:
        """For a part that the call may look at."""
        if type(value) in natives.SCALARS:
            return core.EQUAL
        if id(value) in self._filters:
            raise self._declined(name, "it takes a module's globals as a dict")
        if id(value) in self._positions:
            return self._node(value, name)
        if natives.is_constant(value):
            if type(value) is types.BuiltinFunctionType and value.__name__.startswith("_abc_"):
                self.settings[abc.get_cache_token] = abc.get_cache_token()
            return core.EQUAL
        if natives.is_setting(value):
            self.settings[value] = value()
            return core.EQUAL
        if type(value) is _C.Capture or type(value).__module__.startswith(__package__):
            return (
                core.ANYTHING
            )  # That of a compiled function, which inside another is just called.
        native = core.native_base(type(value))
        is_native_class = native is type and core.native_base(value) is value
        if is_native_class or not (native in natives.LISTED or native in natives.KEPT):
            if callable(value):
                raise self._declined(name, f"it uses {name_of(value)}, which may have effects")
            kind = type(value).__name__
            raise self._declined(name, f"`{name}` leads to a {kind}, which can change unseen")
        return self._node(value, name)

    def _declined(self, name: str, reason: str) -> Declined:
        return Declined(self._read_set.places.get(name, ""), reason)

    def _add_all(self) -> None:
        while self._added < len(self._nodes):
            value, name, is_kept = self._nodes[self._added]
            names = self._names_of(value)
            contents, entries, attributes = parts = core.parts_of(value, names)
            self._part_count += sum(map(len, parts))
            if self._part_count > _MOST_PARTS:
                raise self._declined(name, "it can reach too many objects")
            variables = self._variable_count
            rules = (
                self._rules_of_contents(value, contents, name),
                self._rules_of_entries(value, entries, name),
                self._rules_of_attributes(value, attributes, names),
            )
            self.guards.add(value, names, parts, rules, is_kept)
            if self._variable_count > variables and type(value) is not dict:
                self.generators.append((self.guards.pick(self._added), variables))
            if issubclass(type(value), _thread._local):
                self._add_thread_local(value)
            self._added += 1

    def _add_thread_local(self, value: object) -> None:
        """Each thread has a dict of its own in it, for as long as the thread lives."""
        self.settings[threading.current_thread] = threading.current_thread()
        self._keep(_thread._local.__getattribute__(value, "__dict__"))  # type: ignore[arg-type]

    def _names_of(self, value: Any) -> frozenset[str] | None:
        kind, opened = type(value), self._read_set.opened
        if kind is dict:
            return self._filters.get(id(value))
        if self._opens_all or id(kind) in opened or id(value) in opened:
            return None
        if issubclass(kind, type):
            # Python calls special methods without naming them.
            special = [name for name, item in vars(value).items() if self._is_special(name, item)]
            is_opened = any(id(each) in opened for each in _with_subclasses(value, opened))
            return None if is_opened else self._names.union(special)
        return None if issubclass(kind, types.SimpleNamespace) else self._names

    def _is_special(self, name: object, item: object) -> bool:
        if type(name) is not str or not name.startswith("__") or not name.endswith("__"):
            return False
        if type(item) is types.FunctionType:
            return self._read_set.has_run(item.__code__)
        return callable(item) or hasattr(type(item), "__get__")

    def _rules_of_contents(self, value: Any, parts: list[Any], name: str) -> list[int]:
        kind, *rest = parts
        rules = [core.EQUAL if core.native_base(kind) is kind else self._node(kind, name)]
        if type(value) is types.FunctionType:
            return rules + self._rules_of_function(value, rest)
        if issubclass(kind, _thread._local) and not hasattr(kind, "__slots__"):
            return rules + [core.ANYTHING] * len(rest)  # The dicts of all threads.
        if id(value) in self._groups and type(value) is list:
            key = self._groups[id(value)]
            self._groups.update((id(group), key) for group in rest if type(group) is dict)
        return rules + [self._rule_of_item(item, name) for item in rest]

    def _rule_of_item(self, item: object, name: str) -> int:
        # A link of an `lru_cache`. Its key and its result are parts of the cached function.
        return core.ANYTHING if type(item).__name__ == "_lru_list_elem" else self._rule(item, name)

    def _rules_of_function(self, function: types.FunctionType, parts: list[Any]) -> list[int]:
        code, name, defaults, keywords, own, built_in, *cells = parts
        if not self._read_set.has_run(code):
            return [core.EQUAL, core.EQUAL] + [core.ANYTHING] * (len(parts) - 2)
        return [
            core.EQUAL,
            core.EQUAL,
            self._rule(defaults, name),
            self._rule(keywords, name),
            *(
                self._node(namespace, "") if id(namespace) in self._filters else core.ANYTHING
                for namespace in (own, built_in)
            ),
            *(
                self._node(cell, variable) if variable in self._read_set.cells else core.ANYTHING
                for variable, cell in zip(code.co_freevars, cells, strict=True)
            ),
        ]

    def _rules_of_entries(self, value: object, parts: list[Any], name: str) -> list[int]:
        rules = []
        is_namespace, varying = id(value) in self._filters, self._groups.get(id(value))
        for key, item in zip(parts[::2], parts[1::2], strict=True):
            rules.append(self._rule(key, name))
            if type(item) is float and type(key) is str and key == varying:
                rules.append(self._variable())
            elif value is vars(builtins) and Effect.REFLECTS in (effect_of(item) or Effect.NONE):
                rules.append(core.EQUAL)  # The read set knows what it is called on.
            else:
                rules.append(self._rule_of_item(item, key if is_namespace else name))
        return rules

    def _rules_of_attributes(
        self, value: object, parts: list[Any], names: frozenset[str] | None
    ) -> list[int]:
        rules = []
        for key, item in zip(parts[::2], parts[1::2], strict=True):
            rules.append(self._rule(key, ""))
            # An object that is opened may have any attribute read by any code.
            is_free = names is not None and key not in self._read_set.constants
            scalar = RuntimeScalar.by_attribute.get(key) if is_free else None
            if scalar is not None and scalar.key is None and type(value) is _core.Generator:
                rules.append(self._variable())
                continue
            if scalar and scalar.key and self._rates_vary and id(item) not in self._positions:
                self._groups[id(item)] = scalar.key
            is_unused = names is None and key in _UNUSED and key not in self._names
            rules.append(core.ANYTHING if is_unused else self._rule(item, str(key)))
        return rules

    def _variable(self) -> int:
        self._variable_count += 1
        return core.VARIABLE


def _with_subclasses(kind: type, wanted: set[int]) -> list[type]:
    if not wanted:
        return []
    subclasses = type.__subclasses__(kind)
    return [kind, *(each for child in subclasses for each in _with_subclasses(child, wanted))]
