"""The guard that keeps the code's stored names and types in step with their listing."""

import ast
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import pytest
from folkmoot.actors.kernel import documents
from folkmoot.actors.kernel.envelope import Body, topic_of
from folkmoot.actors.settings.run import Board, RunSettings
from folkmoot.runtime.operations.base import Operation
from folkmoot.storage.db import database
from support import schema

# The calls whose type is only known when they run. Each type comes from `CONTROLS` or from a
# caller that is checked in its turn.
PASSED_ON = {"kind", "result", "object", "CONTROLS[report.tool]", "CONSULT_REPORTS[reported.tool]"}


def test_the_code_stores_what_the_listing_says():
    if report := schema.differences(schema.LISTING, schema.current()):
        pytest.fail(report, pytrace=False)


def registry_for(call, module):
    """The registry that must hold the type which `call` loads, or None for any other call."""
    name = ast.unparse(call.func)
    if name.endswith("store.load"):
        return "OBJECTS"
    if name in ("documents.load", "documents.pull") or name.endswith("caller.ask_user_files"):
        return "DOCUMENTS"
    if vars(module).get(name) in (documents.load, documents.pull):
        return "DOCUMENTS"
    return None


def loaded_types(module):
    """Yield the registry and the type's source text for each call that loads from the store."""
    for call in ast.walk(ast.parse(Path(module.__file__).read_text())):
        if isinstance(call, ast.Call) and (registry := registry_for(call, module)):
            arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
            asks_user_files = ast.unparse(call.func).endswith("ask_user_files")
            yield registry, ast.unparse(arguments[1 if asks_user_files else -1])


def test_every_type_that_the_code_loads_is_registered():
    registered = {
        "DOCUMENTS": [*schema.DOCUMENTS.values(), *schema.CONTROLS.values()],
        "OBJECTS": list(schema.OBJECTS.values()),
    }
    seen = set()
    for module in schema.modules():
        for registry, text in loaded_types(module):
            if text not in PASSED_ON:
                kind = eval(text, dict(vars(module)))
                seen.add(kind)
                assert kind in registered[registry], (
                    f"{module.__name__} loads {text}. "
                    f"Add it to {registry} in tests/support/schema.py, and run: {schema.UPDATE}"
                )
    assert seen >= set(schema.DOCUMENTS.values()), "The search misses a way to load a document."


def record(*fields, name="Record", **options):
    return msgspec.defstruct(name, fields, **options)


def described(kind):
    description = schema.Schema()
    description.add("table t", kind)
    return description


def listed(folder, kind):
    path = folder / "schema.json"
    schema.write(path, described(kind))
    return path


A = ("a", int, 0)
B = ("b", int, 0)
BREAKING = {
    "a rename": (record(A), record(B), "t.a was removed"),
    "a removal": (record(A, B), record(A), "t.b was removed"),
    "a nested rename": (list[record(A)], list[record(B)], "t[].a was removed"),
    "another type": (record(("a", int)), record(("a", str)), 'is now {"type": ["str"]}'),
    "another type of item": (list[int], list[str], "list of str"),
    "another default": (record(A), record(("a", int, 1)), '"default": 1'),
    "a lost default": (record(A), record(("a", int)), "t.a was"),
    "another tag": (record(A, tag="x"), record(A, tag="y"), "t<type=x> was removed"),
    "a tag from a renamed class": (
        record(A, name="Old", tag=str.lower),
        record(A, name="New", tag=str.lower),
        "t<type=old> was removed",
    ),
    "a reorder": (
        record(A, B, array_like=True),
        record(B, A, array_like=True),
        "t.a#0 was removed",
    ),
    "a new field with no default": (record(A), record(("b", int), A), "t.b is new and has no"),
    "a lost literal": (Literal["x", "y"], Literal["x"], "table t was"),
    "a tighter limit": (
        Annotated[int, msgspec.Meta(le=9)],
        Annotated[int, msgspec.Meta(le=5)],
        '"le": 5',
    ),
}
ADDITIONS = {
    "a field with a default": (record(A), record(A, B)),
    "a last position": (record(A, array_like=True), record(A, B, array_like=True)),
    "an optional record": (record(A), record(A, ("b", record(("c", int)) | None, None))),
    "a literal": (list[Literal["x"]], list[Literal["x", "y"]]),
    "a tagged class": (record(A, tag="x"), record(A, tag="x") | record(("b", int), tag="y")),
    "a looser limit": (Annotated[int, msgspec.Meta(le=5)], Annotated[int, msgspec.Meta(le=9)]),
}


@pytest.mark.parametrize("change", BREAKING)
def test_a_breaking_change_is_named_and_is_only_listed_with_a_new_format(
    tmp_path, monkeypatch, change
):
    old, new, expected = BREAKING[change]
    path = listed(tmp_path, old)
    before = path.read_text()
    report = schema.differences(path, described(new))
    assert expected in report
    assert "add a migration" in report

    with pytest.raises(SystemExit, match="add a migration"):
        schema.update(path, described(new))
    assert path.read_text() == before

    monkeypatch.setattr(database, "FORMAT", database.FORMAT + 1)
    assert schema.UPDATE in schema.differences(path, described(new))
    schema.update(path, described(new))
    assert schema.differences(path, described(new)) == ""


@pytest.mark.parametrize("change", ADDITIONS)
def test_an_addition_must_be_listed_and_is_guarded_from_then_on(tmp_path, change):
    old, new = ADDITIONS[change]
    path = listed(tmp_path, old)
    assert schema.HOW_TO_ADD in schema.differences(path, described(new))
    schema.update(path, described(new))
    assert schema.differences(path, described(new)) == ""
    assert schema.HOW_TO_CHANGE in schema.differences(path, described(old))


def test_a_setting_may_get_another_default_but_may_not_lose_it(tmp_path):
    def settings(*workers):
        description = schema.Schema()
        description.add("type setup", record(("board", record(("workers", str, *workers)))))
        return description

    path = tmp_path / "schema.json"
    schema.write(path, settings("writer"))
    assert schema.HOW_TO_ADD in schema.differences(path, settings("translator"))
    assert schema.HOW_TO_CHANGE in schema.differences(path, settings())


def test_settings_are_stored_whole():
    """That is why their defaults are free to change."""
    stored = msgspec.msgpack.decode(msgspec.msgpack.encode(RunSettings(repo="")))
    assert stored.keys() == set(RunSettings.__struct_encode_fields__)
    assert stored["board"]["workers"] == list(Board().workers)


def test_new_python_names_over_the_stored_ones_change_nothing(tmp_path):
    path = listed(tmp_path, record(A, B, name="Old", tag=str.lower))
    renamed = ("count", int, msgspec.field(default=0, name="a"))
    new = record(B, renamed, name="New", tag="old", module="elsewhere")
    assert schema.differences(path, described(new)) == ""


def test_a_renamed_message_keeps_its_topic_and_does_not_pass_it_on():
    class NewName(Body, frozen=True):
        TOPIC = "old_name"

    class ItsChild(NewName, frozen=True):
        pass

    assert topic_of(NewName) == "old_name"
    assert topic_of(ItsChild) == "its_child"


def test_a_renamed_operation_keeps_its_name_and_does_not_pass_it_on():
    class NewName(Operation[None], frozen=True):
        NAME = "OldName"

    class ItsChild(NewName, frozen=True):
        pass

    assert NewName.public_name() == "OldName"
    assert ItsChild.public_name() == "ItsChild"
