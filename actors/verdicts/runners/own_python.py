"""Test runs in Folkmoot's own Python, which serves a repository that has none."""

import functools
import importlib.util
import os
import re
import subprocess
import sys
from collections.abc import Collection
from pathlib import Path

from ....storage.content import trees
from ....storage.db.store import Store
from ...sandbox import python
from ...settings import runner_profiles
from ...settings.run import RunSettings
from . import inside
from .report import Report

# The pytest plugins that Folkmoot's dependencies bring, each with what a project that uses it has
# to write somewhere. Together they take longer to load than pytest does.
PLUGINS = {
    "anyio": re.compile(rb"anyio|free_(tcp|udp)_port"),
    "faker": re.compile(rb"[Ff]aker"),
    "platformdirs": re.compile(rb"platformdirs"),
}
_CAN_NAME_A_PLUGIN = (b".py", b".toml", b".ini", b".cfg", b".txt", b".rst")
MAX_REMEMBERED = 50_000  # Files.


def is_used(settings: RunSettings) -> bool:
    """Whether the tests get Folkmoot's Python, and no packages of the project's own."""
    if settings.sandbox.python or settings.tests.setup:
        return False
    interpreter = python.interpreter(settings)
    return interpreter == Path(sys.executable) and not interpreter.is_relative_to(settings.repo)


def unused_plugins(store: Store, settings: RunSettings, tree: str) -> list[str]:
    """Return those of `PLUGINS` that nothing in `tree`, around it or in the settings names."""
    if runner_profiles.of(settings.tests).name != "pytest" or not is_used(settings):
        return []
    named = _named_in(repr(settings.tests).encode())
    for root in (tree, settings.surroundings):
        for path, entry in trees.files(store, root).items():
            if path.endswith(_CAN_NAME_A_PLUGIN) and entry.size <= trees.CHUNK:
                named |= _named_in_file(store, entry)
    return [name for name in PLUGINS if name not in named]


def may_have_lacked(plugins: Collection[str], report: Report) -> bool:
    """Whether a run that left out `plugins` names one in what went wrong.

    An installed library may use a plugin on the project's behalf. Pytest then names the fixture,
    the mark or the option that it does not know.
    """
    if not plugins:
        return False
    if report.cases:
        others = (case for case in report.cases.values() if case.outcome != "passed")
        complaints = "\n".join(f"{case.message}\n{case.detail}" for case in others)
    else:
        complaints = report.output
    return not _named_in(complaints.encode(errors="replace")).isdisjoint(plugins)


@functools.lru_cache(MAX_REMEMBERED)
def _named_in_file(store: Store, entry: trees.Entry) -> frozenset[str]:
    return _named_in(trees.content(store, entry))


def _named_in(text: bytes) -> frozenset[str]:
    return frozenset(name for name, words in PLUGINS.items() if words.search(text))


@functools.cache
def compile_pytest() -> None:
    """Have Python write pytest's bytecode, which some installers leave to the first import.

    A sandbox cannot write there, so each test run would compile all of pytest again.
    """
    spec = importlib.util.find_spec("pytest")
    if not spec or not spec.origin:
        return
    package = Path(spec.origin).parent
    if os.access(package, os.W_OK) and not (package / "__pycache__").exists():
        imports = f"import {inside.__name__}.launcher, {inside.__name__}.pytest_plugin"
        subprocess.run([sys.executable, "-I", "-c", imports], capture_output=True)
