"""What an agent is told of its workspace."""

import pytest
from folkmoot.actors.agents.prompts import describe_workspace
from folkmoot.actors.settings import run, runner_profiles
from folkmoot.actors.tools import file_ranking
from folkmoot.storage.content import trees

FILES = {
    **{f"app/part{n}.py": f"import shared\ndef part{n}(): ...\n" for n in range(200)},
    "app/shared.py": "def helper(): ...\n",
    "app/zone.py": "class Clock:\n    def to_local(self):\n        pass\n",
    "vendor/zone.py": "def to_local(): ...\n",
    "tests/test_zone.py": "def test_it():\n    Clock().to_local()\n",
    "AGENTS.md": "Be brief. " * 2000,
}


@pytest.fixture
def describe(store):
    files = {path.encode(): trees.put_bytes(store, text.encode()) for path, text in FILES.items()}
    tree = trees.update(store, trees.EMPTY, files)
    settings = run.RunSettings(repo="", tests=run.Tests(lint=("mypy",)), detected_linters=("ruff",))
    return lambda topic, room=600_000: describe_workspace(store, tree, settings, topic, room)


def ranked(text):
    return [line for line in text.split("\n") if " line" in line and ".py (" in line]


def test_what_the_topic_names_comes_first_and_its_test_soon_after(describe):
    lines = ranked(describe("`to_local` is an hour out."))
    assert lines[0] == "app/zone.py (3 lines): Clock 1-3, Clock.to_local 2-3"
    assert any(line.startswith("tests/test_zone.py") for line in lines[:3])
    assert ranked(describe("Mend part77.py."))[0].startswith("app/part77.py")


def test_with_nothing_named_the_most_imported_file_comes_first(describe):
    assert ranked(describe("更快"))[0] == "app/shared.py (1 line): helper 1"


def test_a_small_context_gets_much_less(describe):
    small = describe("`to_local`", room=18_000)
    assert len(small) < 3200 < len(describe("`to_local`")) < 16_500
    assert "Clock.to_local" in small and "Be brief." in small
    assert "Lint and types: `mypy`\n" in small


@pytest.mark.parametrize(
    ("settings", "all_tests", "one_file"),
    [
        (
            {"invocation": "pytest -m 'not slow' tests"},
            "python -m pytest -q -m 'not slow' tests",
            "python -m pytest -q -m 'not slow' FILE",
        ),
        ({"runner": "vitest"}, "vitest run", "vitest run FILE"),
        (
            {"runner": "jest", "invocation": "A=1 jest --config b.js"},
            "A=1 jest --config b.js",
            "A=1 jest --config b.js FILE",
        ),
        (
            {"runner": "node", "invocation": "node --test t/*.js"},
            "node --test t/*.js",
            "node --test FILE",
        ),
        ({"runner": "go"}, "go test ./...", "go test ./FOLDER -run NAME"),
        (
            {"runner": "other", "command": "make check"},
            "REPORT=$TMPDIR/report.xml sh -c 'make check'",
            "",
        ),
    ],
)
def test_the_test_commands_follow_the_settings(settings, all_tests, one_file):
    assert runner_profiles.commands_by_hand(run.Tests(**settings)) == (all_tests, one_file)


@pytest.mark.parametrize("runner", [name for name in runner_profiles.NAMES if name != "other"])
def test_every_runner_says_how_it_is_run_by_hand(runner):
    assert all(runner_profiles.commands_by_hand(run.Tests(runner=runner)))


def test_past_its_limits_the_map_goes_by_the_nearest_paths(describe, monkeypatch):
    monkeypatch.setattr(file_ranking, "MAX_SECONDS", 0)
    assert ranked(describe("The zone is wrong."))[0].startswith("app/zone.py")
    monkeypatch.setattr(file_ranking, "MAX_LISTED", 6)
    assert len(ranked(describe("The zone is wrong."))) == 2
