"""Filling the prompt files."""

from collections.abc import Mapping
from importlib import resources
from string import Template

from ...storage.content import trees
from ...storage.db.store import Store
from ...storage.text import clip
from ..settings import runner_profiles
from ..settings.run import RunSettings
from ..tools.file_search import overview

MAX_OVERVIEW = 2500
MAX_GUIDE = 12_000


def prompt(name: str, values: Mapping[str, str] | None = None) -> str:
    text = (resources.files("folkmoot.configs") / "prompts" / f"{name}.md").read_text("utf-8")
    return Template(text).safe_substitute(values or {}).strip()


def for_stack(settings: RunSettings) -> dict[str, str]:
    profile = runner_profiles.of(settings.tests)
    habit = "where the repository keeps its tests, or else in " * (not settings.tests.folder)
    place = f"They go {habit or 'in '}{profile.folder or 'a folder of their own'}"
    named = f", in files named {' or '.join(settings.tests.files)}" * bool(settings.tests.files)
    lint = ""
    if settings.tests.lint:
        listed = ", ".join(f"`{command}`" for command in settings.tests.lint)
        lint = f"These run anyway, and succeed if they report nothing new: {listed}."
    for_tester = f"{profile.for_tester}\n\n{place}{named}."
    return {"for_pm": profile.for_pm, "for_tester": for_tester, "lint": lint}


def describe_workspace(store: Store, tree: str) -> str:
    """The files, and the repository's guide for agents if it has one."""
    text = f"Files in your workspace:\n{overview(store, tree, MAX_OVERVIEW)}"
    top = trees.listing(store, tree)
    for name, entry in top.items():
        if name.lower() == b"agents.md":
            file = top.get(trees.content(store, entry)) if entry.kind == "link" else entry
            if file and file.kind in ("file", "exec"):
                guide = trees.content(store, file).decode("utf-8-sig", errors="replace")
                return f"{text}\n\nFollow the repository's AGENTS.md:\n{clip(guide, MAX_GUIDE)}"
    return text
