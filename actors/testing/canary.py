"""A planted test that must fail. If a report says otherwise, the report cannot be trusted."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from string import Template

from ...storage import trees
from ...storage.text import shown
from .cases import Case, Cases, Outcome
from .runner import Runner


@dataclass(frozen=True)
class Planted:
    tree: str
    files: list[str]  # Its own, or none if the runner has no canary.
    name: str = ""

    def outcome(self, cases: Cases) -> Outcome:
        found = (case for test, case in cases.items() if self.name in test.partition("::")[2])
        outcome = next(found, Case("missing")).outcome
        return "failed" if outcome == "error" else outcome


def plant(runner: Runner, tree: str, files: Sequence[str]) -> Planted:
    """Beside one of `files`, so that whatever applies to that applies to it."""
    store, stack = runner.store, runner.stack
    fitting = [file for file in files if stack.is_test(file.encode()) or file.endswith(".py")]
    if not (stack.canary and fitting):
        return Planted(tree, [])
    folder, _, beside = fitting[0].encode().rpartition(b"/")
    text = (trees.read(store, tree, fitting[0].encode()) or b"").decode(errors="replace")
    values = {
        "name": (name := f"test_{secrets.token_hex(6)}"),
        "suffix": "".join(re.findall(r"(?:\.test|\.spec)?\.\w+$", shown(beside))),
        "package": "".join(re.findall(r"(?m)^package [\w.]+;?", text)[:1]),
    }
    file, source = (Template(t).safe_substitute(values) for t in (stack.canary_file, stack.canary))
    path, entry = trees.join(folder, file.encode()), trees.put_bytes(store, source.encode())
    return Planted(trees.update(store, tree, {path: entry}), [shown(path)], name)
