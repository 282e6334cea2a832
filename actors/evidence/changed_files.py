"""The changed source files whose coverage can be measured, and their marked copies."""

import codecs
import dataclasses
import re
from collections.abc import Iterator

from tree_sitter import Node

from ...storage.content import trees
from ...storage.content.trees import Change
from ...storage.files import git
from ...storage.files.patterns import matches
from ...storage.text import path_text
from ..verdicts.sides import included_in
from ..verdicts.submitted.work import Mark, MarkedCode, SubmittedWork
from ..verdicts.work import BranchWork
from . import marks, python_marks, statements
from .coverage import UNMARKABLE
from .faults import ChangedFile
from .languages import SCRIPT, TYPED_SCRIPT, language_of

MAX_FILES = 200
MAX_SOURCE = 1 << 20
UNKNOWN_LANGUAGE = (
    "Coverage and planted faults are measured only for JavaScript, TypeScript, Go and Rust, "
    "and for Python under pytest, unittest or Django."
)
_FUNCTION = re.compile(r"\w*func\w*|method_\w+|closure_expression")


def changed_files(work: BranchWork, tree: str) -> Iterator[ChangedFile]:
    """Yield the files of `tree` that the work changed, and that can be appraised."""
    store = work.inputs.store
    included = included_in(store, tree)
    count = 0
    for change in _changes(work, tree):
        path = path_text(change.path)
        file = trees.leaf(change.new)
        if not file or path.encode() != change.path or not _can_appraise(work, path):
            continue
        if path.endswith(".rs") and included.is_test_module(path):
            continue
        if file.kind != "link" and file.size <= MAX_SOURCE and count < MAX_FILES:
            count += 1
            data = trees.content(store, file).removeprefix(codecs.BOM_UTF8)
            yield ChangedFile(path, data, git.added_lines(store, change))


def is_python(work: BranchWork) -> bool:
    return work.inputs.runner.profile.format == "python"


def is_in_another_language(work: BranchWork, tree: str) -> bool:
    paths = (path_text(change.path) for change in _changes(work, tree))
    sources = (path for path in paths if path.endswith(work.inputs.runner.profile.sources))
    return not is_python(work) and not all(map(language_of, sources))


def _changes(work: BranchWork, tree: str) -> Iterator[Change]:
    """Yield the files that were added or edited, outside the tests."""
    for change in trees.diff(work.inputs.store, work.inputs.start, tree):
        if trees.leaf(change.new) and not work.sides.belongs_to_tests(change.path):
            yield change


def _can_appraise(work: BranchWork, path: str) -> bool:
    if is_python(work):
        return path.endswith(".py")
    language = language_of(path)
    if not language or matches(language.ignored_files, path.encode()):
        return False
    return path.endswith(work.inputs.runner.profile.sources)


def mark_change(work: SubmittedWork) -> MarkedCode:
    """Mark a submitted change's statements, so that a pass with the marks is a pass without."""
    result = MarkedCode()
    unmarkable: list[str] = []
    for file in changed_files(work, work.change):
        first = len(result.marks) + 1
        if language := language_of(file.path):
            code = statements.read(file, language)
            if language is SCRIPT:
                code = dataclasses.replace(code, language=TYPED_SCRIPT)
            data = marks.marked(code, first)
            nodes = [statement.node for statement in code.statements]
            placed = [Mark(file.path, statements.line_of(n), _is_in_function(n)) for n in nodes]
            unmarkable += [f"{file.path}:{line}" for line in code.unmarkable]
        else:
            copy = python_marks.marked(file, first)
            data = copy.data
            placed = [Mark(file.path, n.lineno, n in copy.in_functions) for n in copy.statements]
        if placed:
            result.copies[file.path] = data
            result.marks |= dict(enumerate(placed, first))
    if unmarkable:
        result.problem = f"{UNMARKABLE} {', '.join(unmarkable[:5])}."
    elif not result.marks and is_in_another_language(work, work.change):
        result.problem = UNKNOWN_LANGUAGE
    return result


def _is_in_function(node: Node) -> bool:
    holder = node.parent
    while holder and not _FUNCTION.fullmatch(holder.type):
        holder = holder.parent
    return holder is not None
