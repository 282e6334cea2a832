"""A report as Markdown, for a pull request's comment or body, or a job's summary.

Whatever comes from a repository, a model or a requirement goes through `_prose`, `_code` or
`_fenced`, so that it stays text.
"""

import re
from collections.abc import Iterable, Iterator

from ....storage.text import clip, headline, unlinked, visible, without_ci_commands
from .records import OUTCOME_WORDS, ChangeReport, FindingReport, Outcome, Verification
from .tables import comparison

MAX_BYTES = 60_000  # GitHub takes a comment of 65,536 characters.
MAX_BLOCK = 2000  # Characters of a message, a test or the requirement.
_MARKS: dict[Outcome, str] = {"verified": "✅", "refuted": "❌", "unverified": "⚠️"}
_MARKUP = re.compile(r"[\\`*_\[\]|~$]")


def markdown(report: Verification) -> str:
    """Return the report in at most `MAX_BYTES`. What does not fit is left out, with a note."""
    more = f"\n_There is more, which `folkmoot report {report.run}` shows._\n"
    opening = _within(_opening(report), MAX_BYTES // 2, more)
    ending = _within(_ending(report), MAX_BYTES // 10, more)
    room = MAX_BYTES - len(opening.encode()) - len(ending.encode())
    share = room // max(len(report.changes), 1)
    changes = [_within(_change(report, change), share, more) for change in report.changes]
    return "".join([opening, *changes, ending])


def _within(pieces: Iterable[str], limit: int, more: str) -> str:
    """Join whole pieces until the next would go past `limit` bytes, and then add `more`."""
    kept: list[str] = []
    room = limit - len(more)
    for piece in pieces:
        text = without_ci_commands(piece) + "\n"
        room -= len(text.encode())
        if room < 0:
            return "".join([*kept, more])
        kept.append(text)
    return "".join(kept)


def _opening(report: Verification) -> Iterator[str]:
    yield f"## {_verdict(report.verdict)}"
    yield f"\n{_prose(report.summary)}"
    table = comparison(report)
    if not table.rows:
        return
    yield f"\n{_row(table.header)}\n|{'---|' * len(table.header)}"
    for row in table.rows:
        yield _row(cell.text for cell in row)


def _change(report: Verification, change: ChangeReport) -> Iterator[str]:
    if len(report.changes) > 1:
        yield f"\n### {_code(change.name)}: {_verdict(change.verdict)}\n\n{_prose(change.summary)}"
    for group in change.findings_by_title():
        first = group.first
        mark = f"{_MARKS[first.verdict]} " if first.blocks else ""
        yield f"\n#### {mark}{first.heading}\n"
        yield from map(_finding, group.shown)
        if group.others:
            yield f"\nAnd {len(group.others):,} more."


def _finding(finding: FindingReport) -> str:
    heading = _code(finding.subject) if finding.subject else ""
    if finding.subject and finding.criterion:
        heading += f" (criterion {finding.criterion})"
    if finding.is_brief:
        return "- " + ": ".join(filter(None, (heading, _prose(finding.message))))
    parts = ["\n" + ": ".join(filter(None, (heading, _prose(finding.message))))]
    parts += [_fenced(text) for text in (finding.source, finding.output) if text]
    if finding.old or finding.new:
        parts.append(_old_beside_new(finding))
    if command := finding.by_hand or finding.command:
        parts += ["To reproduce it:", _fenced(command, "sh")]
    return "\n\n".join(parts) + "\n"


def _old_beside_new(finding: FindingReport) -> str:
    old = _fenced(finding.old) if finding.old else "Nothing."
    new = _fenced(finding.new) if finding.new else "Nothing."
    return (
        "<table><tr><th>Old</th><th>New</th></tr><tr><td>\n\n"
        f"{old}\n\n</td><td>\n\n{new}\n\n</td></tr></table>"
    )


def _ending(report: Verification) -> Iterator[str]:
    if report.requirement:
        requirement = _fenced(report.requirement)
        yield f"\n<details><summary>The requirement</summary>\n\n{requirement}\n\n</details>"
    yield from (f"\n> {_prose(f'Note: {note}')}" for note in report.notes)
    yield f"\n<sub>{_prose(report.footer)}</sub>"


def _verdict(outcome: Outcome) -> str:
    return f"{_MARKS[outcome]} {OUTCOME_WORDS[outcome]}"


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_prose, cells))} |"


def _prose(text: str) -> str:
    """Return untrusted text for one line, with no markup, link or mention in effect."""
    line = _MARKUP.sub(r"\\\g<0>", unlinked(visible(headline(text, 400))))
    line = line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # These would begin a heading, a list or one of GitLab's commands.
    return re.sub(r"^(?=[#+/=-])|^\d+(?=[.)] )", r"\g<0>\\", line)


def _code(text: str) -> str:
    line = visible(headline(text, 300))
    ticks = "`" * (_longest_ticks(line) + 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line or ' '}`"


def _fenced(text: str, language: str = "text") -> str:
    block = clip(visible(text).strip("\n"), MAX_BLOCK)
    fence = "`" * max(_longest_ticks(block) + 1, 3)
    return f"{fence}{language}\n{block}\n{fence}"


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
