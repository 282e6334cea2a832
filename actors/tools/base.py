"""What a tool is: a struct of arguments whose docstring a model reads."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar, cast

import msgspec

from ...storage.db.store import Store
from ...storage.errors import Error
from ..cards import Right
from ..kernel.effects import Job
from ..sandbox.extras import Extras
from ..sandbox.limits import Resource
from ..sandbox.process import Outcome
from ..sandbox.workspace import SandboxWorkspace

MAX_ARGUMENTS = 4 << 20
MAX_READ = 100_000  # Bytes that one call of `read_file` gives.


# A subclass's docstring is what a model reads of the tool.
class Arguments(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    NAME: ClassVar[str]
    RIGHT: ClassVar[Right | None] = None  # What a card must allow for the tool to be called.


@dataclass(frozen=True)
class ToolContext:
    """What a tool is given to work with."""

    store: Store
    sandbox: SandboxWorkspace
    job: Job
    tree: Callable[[], str]  # Returns the tree of the workspace as it is now.
    limit: int  # On the characters of a result.
    extras: Extras = field(default_factory=Extras)
    read_limit: int = MAX_READ  # In the place of `limit`, for `read_file`.


class Result(msgspec.Struct, frozen=True, omit_defaults=True):
    ok: bool
    output: str
    exit_code: int | None = None
    exceeded: Resource | None = None  # The limit at which its command was stopped.
    sources: tuple[str, ...] = ()  # Where the output comes from, by the names that may be cited.

    @classmethod
    def of(cls, outcome: Outcome, timeout: float, heading: str = "") -> "Result":
        """Return the result of a command that was given `timeout` seconds."""
        output = heading + outcome.output
        if outcome.timed_out:
            output += f"\n[Stopped: it timed out after {timeout:g} s.]"
        exceeded = outcome.exceeded.resource if outcome.exceeded else None
        return cls(outcome.exit_code == 0, output, outcome.exit_code, exceeded)

    def noted(self, note: str) -> "Result":
        """Return the result with `note` as the last line of its output."""
        return msgspec.structs.replace(self, output=f"{self.output}\n[{note}]")


class Tool(Arguments, frozen=True):
    """Arguments that act on a workspace."""

    def run(self, context: ToolContext) -> Result:
        raise NotImplementedError


A = TypeVar("A", bound=Arguments)


def parse(kind: type[A], arguments: str) -> A:
    """Decode a call's arguments strictly: what is cut off or malformed is never repaired."""
    if len(arguments) > MAX_ARGUMENTS:
        raise Error(f"The arguments are larger than {MAX_ARGUMENTS >> 20} MiB.")
    try:
        return msgspec.json.decode(arguments, type=kind)
    except msgspec.ValidationError as error:
        names = ", ".join(kind.__struct_fields__)
        raise Error(f"Not run: {error}.", f"{kind.NAME} takes: {names}.") from error
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise Error(
            f"Not run: the arguments are cut off or are not valid JSON ({error}).",
            "Send the call again, in smaller pieces if it was long.",
        ) from error


def description(kind: type) -> str:
    """Return the docstring of `kind` as one line."""
    return " ".join(inspect.cleandoc(kind.__doc__ or "").split())


@functools.cache
def schema(kind: type[Arguments]) -> dict[str, Any]:
    """Return the JSON schema with its references written out, which tool definitions need."""
    (root,), definitions = msgspec.json.schema_components([kind], ref_template="{name}")

    def inline(node: dict[str, Any]) -> dict[str, Any]:
        node = definitions.get(node.get("$ref", ""), node)
        flat = {k: v for k, v in node.items() if k not in ("title", "description", "default")}
        if "properties" in node:
            properties = cast(dict[str, dict[str, Any]], node["properties"])
            flat["properties"] = {name: inline(inner) for name, inner in properties.items()}
        if "items" in node:
            flat["items"] = inline(node["items"])
        if "enum" in node:
            flat["type"] = "string"
        return flat

    return inline(root)
