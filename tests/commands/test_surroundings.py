"""The command under limits and locales that are not the usual ones."""

import json
import resource

import pytest
from support.command import branches
from support.script import passing


def test_a_run_and_gc_work_with_16_gb_of_address_space(fm):
    def limited(*arguments):
        def limit():
            resource.setrlimit(resource.RLIMIT_AS, (16 << 30, 16 << 30))

        return json.loads(fm.finish(fm.start(*arguments, "--json", preexec_fn=limit))[0])

    fm("status")  # The store remembers the size of the map that it was made with.
    assert branches(limited(*fm.run_arguments(passing())))["main"]["passes"]
    limited("gc")


def test_accents_are_kept_in_the_c_locale(fm):
    fm.env |= {"LC_ALL": "C", "PYTHONUTF8": "0"}
    (fm.folder / "tâches.jsonl").write_text('{"title": "Café ☕", "type": "docs"}\n', "utf-8")
    assert "Café ☕" in fm.text("task", "add", "--file", "tâches.jsonl")[0]
    assert fm("task", "add", "Thé", "--type", "docs")["title"] == "Thé"
    fm.env["PYTHONIOENCODING"] = "ascii"
    assert r"Caf\xe9" in fm.text("task", "add", "--file", "tâches.jsonl")[0]
    assert r"Caf\xe9" in fm.text("task", "list")[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[\n{"title": "a"},\n{"title": "b"}\n]\n', "is a JSON array"),
        ('[{"title": "a"}]', "is a JSON array"),
        ('{\n  "title": "a"\n}\n', "No line of tasks.json is a whole JSON object"),
    ],
)
def test_a_file_of_tasks_in_another_shape_gets_one_error(fm, text, cause):
    (fm.folder / "tasks.json").write_text(text)
    said = fm.error("task", "add", "--file", "tasks.json")
    assert cause in said and said.count("Error") == 1
    assert fm("task", "list")["items"] == []
