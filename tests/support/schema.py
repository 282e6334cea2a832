"""The stored format as the code defines it, and the guard that compares it with the listing.

The listing is `tests/trust/formats/schema.json`. Run this file to bring the listing up to date.
Its keys are stored names, so a class can move or be renamed without changing it.

| In a key | Means |
|---|---|
| `.name` | A field |
| `.name#2` | A field that is stored by its position |
| `#2` | A position in a tuple |
| `[]` | The items of a list |
| `{key}`, `{value}` | The two sides of a map |
| `<field=tag>` | A record that carries that tag |
"""

import functools
import importlib
import json
import pkgutil
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import msgspec
from folkmoot.actors.agents.control_tools.by_name import CONTROLS
from folkmoot.actors.agents.external.effect import SessionMark
from folkmoot.actors.board.briefing.layers import AgentContext
from folkmoot.actors.board.main_line.records import AcceptedChange
from folkmoot.actors.board.messages import Background, Prepared
from folkmoot.actors.board.reviews.deadlocks import Case
from folkmoot.actors.cards import Card
from folkmoot.actors.evidence.appraisal import Appraisal
from folkmoot.actors.evidence.graph import Explanation
from folkmoot.actors.kernel.documents import Document
from folkmoot.actors.kernel.envelope import Body, Envelope, UntypedBody, topic_of
from folkmoot.actors.plugins.channel import Code
from folkmoot.actors.plugins.hooks import CallHook
from folkmoot.actors.plugins.script import Script
from folkmoot.actors.plugins.turn import PluginState
from folkmoot.actors.runs.records import Run
from folkmoot.actors.settings.run import RunSettings
from folkmoot.actors.tools.base import Result
from folkmoot.actors.user_files.requests import CheckedOut, Delivered, Taken
from folkmoot.actors.verdicts.records import Baseline, Suite, Verdict
from folkmoot.runtime import mcp_server
from folkmoot.runtime.config.settings import Overrides
from folkmoot.runtime.connection.wiring import wire
from folkmoot.runtime.home.runtime import Runtime
from folkmoot.runtime.operations.catalog import OPERATIONS
from folkmoot.storage.content import trees
from folkmoot.storage.content.contexts import Link
from folkmoot.storage.db import database
from folkmoot.storage.files.statcache import Seen
from msgspec import inspect

LISTING = Path(__file__).resolve().parents[1] / "trust/formats/schema.json"
UPDATE = ".venv/bin/python tests/support/schema.py"

# What documents hold. The store keeps no name for these types, so each has a label, which stays
# as it is when its class is renamed. An agent's reports are found by their tools' names instead.
DOCUMENTS = {
    "appraisal": Appraisal,
    "background": Background,
    "baseline": Baseline,
    "case": Case,
    "checked-out": CheckedOut,
    "delivered": Delivered,
    "explanation": Explanation,
    "play": Script,
    "prepared": Prepared,
    "run": Run,
    "suite": Suite,
    "taken": Taken,
    "text": str,
    "told": AgentContext,
    "tool-result": Result,
    "verdict": Verdict,
}
# The other objects that are read back, and the JSON that lies inside a field.
OBJECTS = {
    "accepted-changes": list[AcceptedChange],
    "baseline": Baseline,
    "chunks": list[str],
    "context": Link,
    "document": Document,
    "external-agent-mark": SessionMark,
    "hook-call": CallHook,
    "plugin-code": Code,
    "setup-choices": Overrides,
    "stat-cache": Seen,
    "tree": trees.LISTING.type,
}
# Large types that many others hold. Each is listed once, as `type LABEL`.
SHARED = {"card": Card, "envelope": Envelope, "run": Run, "setup": RunSettings}
SETTINGS = "type setup."  # How the key of each setting begins.
# The states of the behaviours that are not a `Machine`. The board keeps only the service's id.
OTHER_STATES = {"plugin": PluginState, "board": bytes}

LOWER_LIMITS = ("ge", "gt", "min_length")
UPPER_LIMITS = ("le", "lt", "max_length")
LIMITS = (*LOWER_LIMITS, *UPPER_LIMITS, "pattern", "multiple_of")
PLAIN = {
    inspect.AnyType: "any",
    inspect.NoneType: "null",
    inspect.BoolType: "bool",
    inspect.IntType: "int",
    inspect.FloatType: "float",
    inspect.StrType: "str",
    inspect.BytesType: "bytes",
}
RECORDS = (inspect.StructType, inspect.NamedTupleType, inspect.DataclassType)

HOW_TO_ADD = f"These are safe, and belong in the listing. Run: {UPDATE}"
HOW_TO_CHANGE = f"""Stores and clients that exist would lose data or fail. Either:
- Keep the stored name: msgspec.field(name="old") on a field, TOPIC = "old" on a message,
  NAME = "Old" on an operation, or tag="old" on a tagged class. Give a new field a default.
- Or add a migration as docs/format.md describes, which raises FORMAT, and run: {UPDATE}"""


@functools.cache
def modules():
    """Every module of the product, imported, but for the two that need OpenTelemetry."""
    names = []
    for package in ("folkmoot.actors", "folkmoot.runtime", "folkmoot.storage"):
        path = importlib.import_module(package).__path__
        names += [module.name for module in pkgutil.walk_packages(path, f"{package}.")]
    left_out = ("__main__", "tracing.otlp", "tracing.tracer")
    return [importlib.import_module(name) for name in names if not name.endswith(left_out)]


def definitions():
    """What the product's modules define or import. Tests' own tables and bodies are not there."""
    return [value for module in modules() for value in vars(module).values()]


def tables():
    """The type of each table's records, by the table's name."""
    found = (value for value in definitions() if isinstance(value, database.Table))
    return {table.name: table.record for table in found}


def messages():
    """Every message and effect request, by topic."""
    bodies = {kind for kind in definitions() if isinstance(kind, type) and issubclass(kind, Body)}
    # A class that others extend is never sent itself. A `UntypedBody` body brings its own topic.
    bases = {base for body in bodies for base in body.__mro__[1:]}
    by_topic = {}
    for body in bodies - bases - {UntypedBody}:
        other = by_topic.setdefault(topic_of(body), body)
        assert other is body, f"{body} and {other} have the same topic."
    return by_topic


@functools.cache
def states():
    """The type of each behaviour's state, by the behaviour's name."""
    with tempfile.TemporaryDirectory() as home, closing(Runtime(Path(home), wire)) as runtime:
        return {
            name: OTHER_STATES.get(name) or make()._type
            for name, make in runtime.behaviours.items()
        }


class Schema:
    """A description of stored types, with one entry for each place that holds a value."""

    def __init__(self):
        self.entries = {}
        self.required = {}  # For each field with no default, the key of its record.

    def add(self, key, kind):
        shared = {cls: f"type {label}" for label, cls in SHARED.items()}
        elsewhere = {cls: other for cls, other in shared.items() if other != key}
        self._add_place(key, inspect.type_info(kind), elsewhere)

    def _add_place(self, key, info, elsewhere):
        """`elsewhere` gives the keys of the classes that are shared, or that enclose this place."""
        entry = {"type": []}
        self.entries[key] = entry
        options = info.types if isinstance(info, inspect.UnionType) else [info]
        for option in map(_without_metadata, options):
            entry["type"] += self._describe(key, option, elsewhere)
            entry.update(_limits(option))
        entry["type"].sort()

    def _describe(self, key, info, elsewhere):
        """Return the names of what `info` allows, and add the places that lie inside it."""
        match info:
            case inspect.LiteralType():
                return [repr(value) for value in info.values]
            case inspect.EnumType():
                return [repr(member.value) for member in info.cls]
            case inspect.CollectionType():
                unique = isinstance(info, inspect.SetType | inspect.FrozenSetType)
                name = "set" if unique else "list"
                return [f"{name} of {self._item(f'{key}[]', info.item_type, elsewhere)}"]
            case inspect.DictType():
                keys = self._item(key + "{key}", info.key_type, elsewhere)
                values = self._item(key + "{value}", info.value_type, elsewhere)
                return [f"map of {keys} to {values}"]
            case inspect.TupleType():
                numbered = enumerate(info.item_types)
                items = [self._item(f"{key}#{n}", item, elsewhere) for n, item in numbered]
                return [f"tuple of {', '.join(items)}"]
            case _ if isinstance(info, RECORDS):
                return [self._record(key, info, elsewhere)]
            case _:
                return [PLAIN[type(info)]]

    def _item(self, key, info, elsewhere):
        """Name a plain item in place. Any other gets an entry of its own."""
        info = _without_metadata(info)
        if type(info) in PLAIN and not _limits(info):
            return PLAIN[type(info)]
        self._add_place(key, info, elsewhere)
        return "..."

    def _record(self, key, info, elsewhere):
        if info.cls in elsewhere:
            return f"as {elsewhere[info.cls]}"
        by_position = isinstance(info, inspect.NamedTupleType) or getattr(info, "array_like", False)
        name = "array" if by_position else "record"
        if getattr(info, "tag", None) is not None:
            tag = f"<{info.tag_field}={info.tag}>"
            key += tag
            self.entries[key] = {"type": [name]}
            name = tag
        for position, field in enumerate(info.fields):
            field_key = f"{key}.{field.encode_name}"
            if by_position:
                field_key += f"#{position}"
            self._add_place(field_key, field.type, elsewhere | {info.cls: key})
            if field.required:
                self.required[field_key] = key
            else:
                self.entries[field_key]["default"] = _as_json(_default(field))
        return name


def _without_metadata(info):
    return info.type if isinstance(info, inspect.Metadata) else info


def _limits(info):
    return {name: getattr(info, name) for name in LIMITS if getattr(info, name, None) is not None}


def _default(field):
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()


def _as_json(value):
    """Leave out a struct's fields that have their own defaults, since those are listed apart."""
    if isinstance(value, msgspec.Struct):
        return {
            field.encode_name: _as_json(getattr(value, field.name))
            for field in msgspec.structs.fields(value)
            if getattr(value, field.name) != _default(field)
        }
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if value is msgspec.UNSET:
        return "(unset)"
    return json.loads(msgspec.json.encode(value, order="deterministic"))


def current():
    """The schema of today's code."""
    schema = Schema()
    groups = {
        "table": tables(),
        "state": states(),
        "message": messages(),
        "document": DOCUMENTS,
        "tool": CONTROLS,
        "object": OBJECTS,
        "type": SHARED,
    }
    for group, kinds in groups.items():
        for name, kind in kinds.items():
            schema.add(f"{group} {name}", kind)
    for topic, body in messages().items():
        schema.entries[f"message {topic}"]["kind"] = body.KIND.value
    for name, operation in OPERATIONS.items():
        schema.entries[f"operation {name}"] = {"route": operation.ROUTE}
    for name, operation in mcp_server.TOOLS.items():
        schema.entries[f"mcp {name}"] = {"route": operation.ROUTE}
    return schema


def breaking_changes(listed, schema):
    """Describe each way in which `schema` cannot read what was stored as `listed` says."""
    changes = []
    for key, old in listed.items():
        new = schema.entries.get(key)
        if new is None:
            changes.append(f"{key} was removed, renamed or moved")
        elif not _still_reads(_binding(key, old, new), new):
            changes.append(f"{key} was {json.dumps(old)} and is now {json.dumps(new)}")
    for key, record in schema.required.items():
        if key not in listed and record in listed:
            changes.append(f"{key} is new and has no default")
    return changes


def _binding(key, old, new):
    """Return what must still hold of the entry `old`, which is all but a setting's default.

    Settings are stored whole, so a run keeps the values that it started with.
    """
    if key.startswith(SETTINGS) and "default" in old and "default" in new:
        return old | {"default": new["default"]}
    return old


def _still_reads(old, new):
    if not set(old.get("type", ())) <= set(new.get("type", ())):
        return False
    for name in ("default", "kind", "route"):
        if name in old and (name not in new or old[name] != new[name]):
            return False
    return not any(_is_tighter(name, old.get(name), new[name]) for name in LIMITS if name in new)


def _is_tighter(limit, old, new):
    if old is None:
        return True
    if limit in LOWER_LIMITS:
        return new > old
    if limit in UPPER_LIMITS:
        return new < old
    return new != old


def _report(heading, lines, advice):
    return "\n".join([heading, *(f"  {line}" for line in lines), advice])


def differences(path, schema):
    """Say how `schema` differs from the listing at `path` and what to do, or return ""."""
    listing = json.loads(path.read_text())
    listed = listing["entries"]
    if listing["format"] < database.FORMAT:
        return f"FORMAT was raised to {database.FORMAT}. Run: {UPDATE}"
    if changes := breaking_changes(listed, schema):
        return _report("The stored format has changed:", changes, HOW_TO_CHANGE)
    if added := [key for key, entry in schema.entries.items() if listed.get(key) != entry]:
        return _report("The stored format has additions:", added, HOW_TO_ADD)
    return ""


def update(path, schema):
    """Rewrite the listing at `path`. Exit if that would hide a change that needs a migration."""
    listing = json.loads(path.read_text())
    if listing["format"] >= database.FORMAT and breaking_changes(listing["entries"], schema):
        sys.exit(differences(path, schema))
    write(path, schema)


def write(path, schema):
    """One entry a line, so that a diff shows what changed."""
    lines = [f"{json.dumps(key)}: {json.dumps(entry)}" for key, entry in schema.entries.items()]
    entries = ",\n".join(sorted(lines))
    path.write_text(f'{{"format": {database.FORMAT}, "entries": {{\n{entries}\n}}}}\n')


if __name__ == "__main__":
    update(LISTING, current())
