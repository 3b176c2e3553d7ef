"""A function that is rewritten for staging does what it did, and looks as it did."""

import ast
import difflib
import functools
import importlib.util
import inspect
import pathlib
import sys
import threading
import traceback
import types
import warnings

import pytest

import lamina
from lamina import tensor
from lamina._capture._staging import calls
from tests.python.graph.support import assert_as_eager, line_of

ROWS = [tensor([1.0, 2.0]), tensor([-3.0, 1.0])]


def absolute(x, /, scale=1, *rest, shift=0, **others):
    return x * scale + shift if x.sum() > 0 else -x


class Base:
    def __call__(self, x):
        return absolute(x)


class Derived[T](Base):
    __offset = 1

    def __call__(self, x):
        if x.max() > 1:
            return super().__call__(x) + self.__offset
        return x * 1

    @staticmethod
    def static(x):
        return absolute(x)

    @classmethod
    def of_class(cls, x):
        return cls()(x)


def decorated(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)

    return wrapper


@pytest.mark.parametrize(
    "function",
    [
        functools.partial(absolute, shift=2),
        Derived(),
        Derived.static,
        Derived.of_class,
        decorated(absolute),
        lamina.no_grad()(absolute),
        lambda x: sum(absolute(x * k) for k in range(1, 3)),
        lambda x: lamina.compile(absolute)(x) + 1,
    ],
)
def test_staging_reaches_every_kind_of_callable(function):
    assert_as_eager(function, ROWS)


def test_a_function_without_source_runs_as_python():
    namespace = {}
    exec("def function(x):\n    return x * 2 if x.sum() > 0 else -x", namespace)
    assert "broke 2 time(s)" in lamina.explain(
        assert_as_eager(namespace["function"], ROWS, whole=False)
    )


def test_source_that_was_edited_after_the_import_is_not_used(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def function(x):\n    return x * 2 if x.sum() > 0 else -x\n")
    spec = importlib.util.spec_from_file_location("edited", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    path.write_text("def function(x):\n    return x * 3 if x.sum() > 0 else -x\n")
    assert_as_eager(module.function, ROWS, whole=False)


def test_changed_defaults_and_code_are_seen():
    def function(x, scale=2):
        return x * scale

    compiled = lamina.compile(function)
    assert compiled(tensor(1)).item() == 2
    function.__defaults__ = (3,)
    assert compiled(tensor(1)).item() == 3
    function.__code__ = (lambda x, scale: x - scale).__code__
    assert compiled(tensor(1)).item() == -2


def test_frames_look_the_same():
    def function(x):
        def inner():
            return x

        y = x + 1 if x.sum() > 0 else x
        warnings.warn("here", stacklevel=1)
        frame = sys._getframe()
        return sorted(frame.f_locals), frame.f_code.co_qualname, inner.__qualname__, y

    with pytest.warns(UserWarning) as caught:
        assert_as_eager(function, ROWS, whole=False)
    assert len({(warning.filename, warning.lineno) for warning in caught}) == 1


def read_past_the_end(items):
    return items[len(items)]


def assign_to_a_tuple(items):
    tuple(items)[items[0].long() * 0] = 1


def number_into_a_slice(items):
    items[1:] = 3


def update_a_missing_key(items):
    {}["key"] += items[0]


def chain_of_methods(items):
    return (
        items.copy()
        .pop(5)  # This line.
        .sum()
    )


@pytest.mark.parametrize(
    "function",
    [
        read_past_the_end,
        assign_to_a_tuple,
        number_into_a_slice,
        update_a_missing_key,
        chain_of_methods,
    ],
)
def test_pythons_own_errors_end_at_the_users_line(function):
    def failure(function):
        with pytest.raises(Exception) as raised:
            function([tensor(1.0)])
        last = traceback.extract_tb(raised.value.__traceback__)[-1]
        return repr(raised.value), last.filename, last.name, last.lineno

    assert failure(lamina.compile(function)) == failure(function)


def test_operands_are_evaluated_once_and_in_order():
    def function(trail):
        def note(value):
            trail.append(repr(value))
            return value

        class Loud:
            def __bool__(self):
                trail.append("bool")
                return False

            def __repr__(self):
                return "loud"

        note([[0]])[note(0)][note(0) :] += note([1])
        note(types.SimpleNamespace(a=1)).a *= note(2)
        if note(Loud()) and note(1):
            note("never")
        return note(1) < note(2) < note(0) < note(3), note(0) or note([]) or note("last")

    assert_as_eager(function, [([],)])


def test_threads_stage_at_the_same_time():
    compiled, results = lamina.compile(absolute, fullgraph=True), []

    def work(sign):
        results.extend(compiled(tensor([sign * 2.0])).item() for _ in range(200))

    threads = [threading.Thread(target=work, args=(sign,)) for sign in (1, -1, 1, -1)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [2.0] * 800


@pytest.mark.parametrize("module", [ast, difflib, pathlib])
def test_every_function_of_a_large_module_can_be_rewritten(module):
    classes = [value for value in vars(module).values() if inspect.isclass(value)]
    functions = [
        value
        for owner in (module, *classes)
        for value in vars(owner).values()
        if inspect.isfunction(value) and value.__code__.co_filename == module.__file__
    ]
    assert len(functions) > 20
    assert [f.__qualname__ for f in functions if calls._rewrite(f) is None] == []


def test_explain_says_why_it_compiled_again():
    def function(x, flip):
        y = x + 1
        return y.flip(0) if flip else y.sin()

    compiled = lamina.compile(function)
    for x, flip in ((lamina.ones(2), 0), (lamina.ones(3), 0), (lamina.ones(3).double(), 0)):
        compiled(x * 7, flip)
    compiled(lamina.ones(3), 1)
    report = lamina.explain(compiled)
    first, second = line_of(function, "x + 1"), line_of(function, "y.flip")
    assert (
        f"{first} because an operand has changed from f32[2] to f32[3]\n  -> sizes that" in report
    )
    assert "to f64[3]\n  -> each dtype" in report
    assert f"{second} because Python has taken another path" in report


def test_explain_names_each_fallback():
    def function(x):
        return lamina.linalg.inv(x + 1)

    compiled = lamina.compile(function)
    compiled(lamina.eye(2))
    assert f"{line_of(function, 'inv')} because the op has no kernel" in lamina.explain(compiled)
