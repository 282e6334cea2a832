"""Filling the prompt files."""

from collections.abc import Mapping
from importlib import resources
from string import Template

from ...storage.content import trees
from ...storage.db.store import Store
from ...storage.text import clip
from ..settings import runner_profiles
from ..settings.run import RunSettings
from ..tools.repository_map import repository_map

# In characters.
MAX_MAP = 4000
MAX_COMMANDS = 1000
MAX_GUIDE = 12_000


def prompt(name: str, values: Mapping[str, str] | None = None) -> str:
    """Return `configs/prompts/NAME.md`, with `values` in the place of its `$placeholders`."""
    text = (resources.files("folkmoot.configs") / "prompts" / f"{name}.md").read_text("utf-8")
    return Template(text).safe_substitute(values or {}).strip()


def about_test_runner(settings: RunSettings) -> dict[str, str]:
    """Return the values of the placeholders that depend on the test runner and the linters."""
    tests = settings.tests
    profile = runner_profiles.of(tests)
    where = f"in {profile.folder or 'a folder of their own'}"
    if not tests.folder:
        where = f"where the repository keeps its tests, or else {where}"
    if tests.files:
        where += f", in files named {' or '.join(tests.files)}"
    lint = ""
    if tests.lint:
        linters = ", ".join(f"`{command}`" for command in tests.lint)
        lint = f"These run anyway, and succeed if they report nothing new: {linters}."
    for_tester = f"{profile.for_tester}\n\nThey go {where}."
    return {"for_pm": profile.for_pm, "for_tester": for_tester, "lint": lint}


def describe_workspace(
    store: Store, tree: str, settings: RunSettings, topic: str, room: int
) -> str:
    """Return a map of `tree` for work on `topic`, the commands that check it, and its AGENTS.md.

    `room` is how many bytes the reader's prompt may have. Nothing but `tree` is read.
    """
    parts = [
        repository_map(store, tree, topic, min(MAX_MAP, room // 30)),
        clip(_commands(settings), MAX_COMMANDS),
        _guide(store, tree, min(MAX_GUIDE, room // 8)),
    ]
    return "\n\n".join(filter(None, parts))


def _commands(settings: RunSettings) -> str:
    lines: list[str] = []
    by_hand = runner_profiles.commands_by_hand(settings.tests)
    if by_hand.all_tests:
        lines.append(f"All tests: `{by_hand.all_tests}`")
    if by_hand.one_file:
        lines.append(f"Some tests: `{by_hand.one_file}`")
    linters = settings.tests.lint or settings.detected_linters
    if linters:
        label = (
            "Lint and types"
            if settings.tests.lint
            else "Lint and types (not required, and may fail on old code)"
        )
        lines.append(f"{label}: " + ", ".join(f"`{command}`" for command in linters))
    return "\n".join(lines)


def _guide(store: Store, tree: str, limit: int) -> str:
    top = trees.listing(store, tree)
    for name, entry in top.items():
        if name.lower() != b"agents.md":
            continue
        file = top.get(trees.content(store, entry)) if entry.kind == "link" else entry
        if file and file.kind in ("file", "exec"):
            guide = trees.content(store, file).decode("utf-8-sig", errors="replace")
            return f"Follow the repository's AGENTS.md:\n{clip(guide, limit)}"
    return ""
