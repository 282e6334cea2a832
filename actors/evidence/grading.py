"""Grading a tree on cases that no agent saw. The expected results never enter the sandbox."""

import json
from typing import Annotated, Any, cast

import msgspec
from msgspec import UNSET, Meta, UnsetType

from ..sandbox import python
from ..sandbox.workspace import SandboxWorkspace
from ..verdicts.runners.runner import Runner

SECONDS = 5  # For the import, and for each case.
MAX_OUTPUT = 16 << 20
Dotted = Annotated[str, Meta(pattern=r"^[^\W\d]\w*(\.[^\W\d]\w*)*$", max_length=200)]
# For the repository's Python. Whatever the code prints goes nowhere.
_CALLER = """
import importlib, json, os, signal, sys
out = os.fdopen(os.dup(1), "w", buffering=1)
for stream in (1, 2):
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
class Late(BaseException): pass
def late(*_): raise Late
signal.signal(signal.SIGALRM, late)
with open(".arguments.json") as file:
    module, name, seconds, calls = json.load(file)
signal.alarm(seconds)
function = getattr(importlib.import_module(module), name)
for args in calls:
    signal.alarm(seconds)
    try:
        result = function(*args)
    except Exception as error:
        line = json.dumps({"raises": [kind.__name__ for kind in type(error).__mro__]})
    except BaseException:
        line = "{}"
    else:
        try:
            line = json.dumps({"returns": result})
        except Exception:
            line = "{}"
    print(line, file=out)
"""


class Example(msgspec.Struct, frozen=True):
    args: list[Any]
    returns: Any | UnsetType = UNSET
    raises: str | bool = False  # An exception's name, or true for any.

    def __post_init__(self) -> None:
        if (self.returns is UNSET) != bool(self.raises):
            raise ValueError("A case needs exactly one of returns and raises")


class Exercise(msgspec.Struct, frozen=True):
    """A function to write, and the cases that grade it. Only the requirement reaches an agent."""

    id: Annotated[str, Meta(pattern=r"^[^\x00-\x1f]{1,100}$")]
    requirement: Annotated[str, Meta(pattern=r"\S", max_length=200_000)]
    module: Dotted
    function: Dotted
    cases: Annotated[list[Example], Meta(min_length=1, max_length=10_000)]


def grade(runner: Runner, tree: str, exercise: Exercise) -> int:
    """Return how many of the exercise's cases the code in `tree` gets right."""
    calls = [example.args for example in exercise.cases]
    with runner.workspaces.lease(tree) as workspace:
        arguments = workspace.path / ".arguments.json"
        arguments.unlink(missing_ok=True)
        arguments.write_text(json.dumps([exercise.module, exercise.function, SECONDS, calls]))
        sandbox = SandboxWorkspace(runner.settings, workspace.path, runner.home, "tests")
        argv = [str(python.interpreter(runner.settings)), "-c", _CALLER]
        outcome = sandbox.run(argv, runner.settings.tests.timeout, runner.job, limit=MAX_OUTPUT)
    return sum(map(_is_right, exercise.cases, outcome.output.splitlines()))


def _is_right(example: Example, line: str) -> bool:
    try:
        result = msgspec.json.decode(line, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return False
    if example.raises:
        return "raises" in result and example.raises in (True, *result["raises"])
    return "returns" in result and _equal(result["returns"], example.returns)


def _equal(actual: Any, expected: Any) -> bool:
    """Compare as Python does, except that True is not 1."""
    if isinstance(actual, list) and isinstance(expected, list):
        actual_items = cast(list[Any], actual)
        expected_items = cast(list[Any], expected)
        same_length = len(actual_items) == len(expected_items)
        return same_length and all(map(_equal, actual_items, expected_items))
    return actual == expected and isinstance(actual, bool) == isinstance(expected, bool)
