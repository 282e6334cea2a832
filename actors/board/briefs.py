"""A task in words, for the run or the worker that gets it."""

from collections.abc import Iterator
from itertools import islice

from ...storage import trees
from ...storage.text import clip, headline, shown
from .entries import ENTRIES, AnyEntry, Comment, Decision, Output, Review
from .records import Task
from .sheet import Sheet

MAX_OUTPUT = 3000
MAX_BRIEF = 40_000


def _terms(task: Task) -> Iterator[str]:
    terms = task.terms
    if not terms.description.strip().lstrip("# ").startswith(terms.title.removesuffix("…")):
        yield terms.title
    yield terms.description.strip()
    for name, text in (
        ("Goal", terms.goal),
        ("Intent", terms.intent),
        ("End state", terms.end_state),
    ):
        yield text and f"{name}: {text}"
    for name, items in (("Constraints", terms.constraints), ("It must have", terms.must_haves)):
        yield "\n- ".join([f"{name}:", *items]) if items else ""
    if (stage := task.current) and stage.prompt:
        yield f"This stage, {stage.name}: {stage.prompt}"


def said(sheet: Sheet, entry: AnyEntry) -> str:
    match entry:
        case Output():
            text = (
                trees.content(sheet.store, entry.file) if entry.file.size < 1 << 20 else b"(large)"
            )
            return f"Output {entry.title!r}:\n{clip(text.decode(errors='replace'), MAX_OUTPUT)}"
        case Comment() if entry.kind != "general":
            return f"{entry.by}, {entry.kind.replace('_', ' ')}: {clip(entry.text, MAX_OUTPUT)}"
        case Comment() | Decision():
            return f"{entry.by}: {clip(entry.text, MAX_OUTPUT)}"
        case Review():
            return f"{entry.by} reviewed it, {entry.verdict}: {clip(entry.text, MAX_OUTPUT)}"
        case _:
            return ""


def _thread(sheet: Sheet, task: Task, most: int, *, outputs_only: bool = False) -> list[str]:
    entries = islice(ENTRIES.backwards(sheet.txn, f"{task.id}|"), 200)
    told = (said(sheet, e) for e in entries if isinstance(e, Output) or not outputs_only)
    return list(islice(filter(None, told), most))[::-1]


def _others(sheet: Sheet, task: Task) -> Iterator[str]:
    related = [("It builds on", sheet.task(id)) for id in task.terms.depends_on]
    related += [("Its subtask", child) for child in sheet.found(f"under|{task.id}|", 20)]
    related += [("It is about", sheet.task(task.terms.about))] if task.terms.about else []
    for how, other in related[:20]:
        yield f"{how} {other.id} ({other.shown}): {other.terms.title}"
        yield from _thread(sheet, other, 3, outputs_only=other.id != task.terms.about)


def _joined(*parts: str) -> str:
    return clip("\n\n".join(filter(None, parts)), MAX_BRIEF)


def asked(task: Task) -> str:
    return _joined(*_terms(task))


def requirement(sheet: Sheet, task: Task) -> str:
    return _joined(*_terms(task), *_others(sheet, task), task.news)


def whole(sheet: Sheet, task: Task) -> str:
    changes = trees.diff(sheet.store, task.base or "", task.tree or "")
    changed = headline(
        ", ".join(shown(c.path) for c in islice(changes, 100) if trees.leaf(c.new)), 2000
    )
    files = changed and f"Files that this task has changed so far: {changed}"
    return _joined(
        *_terms(task), *_others(sheet, task), *_thread(sheet, task, 12), files, task.news
    )


def news(sheet: Sheet, task: Task) -> str:
    """For a worker that has the rest in its context."""
    stage = task.current and task.current.prompt
    others = _others(sheet, task) if task.children else ()
    thread = _thread(sheet, task, 4) if task.pipeline else ()
    return _joined(stage or "", *others, *thread, task.news or "Carry on.")
