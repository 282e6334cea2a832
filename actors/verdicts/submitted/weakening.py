"""Whether an edit leaves a test weaker than it was, to go by its source."""

from collections import Counter
from collections.abc import Collection, Sequence

from ....storage.text import headline
from ...parsing.assertions import Assertion, assertions_in, early_exits, rows_in
from ...parsing.blocks import Block, Words

_ANY_ERROR = {"Exception", "BaseException", "Throwable"}
_SUMMARIES = {"len", "length", "type", "typeof", "bool", "isinstance"}


def weakening(old: Sequence[Block], new: Sequence[Block], elsewhere: Collection[Words] = ()) -> str:
    """Say how `new` is weaker than `old`, or return "". Each is a test with its helpers.

    `elsewhere` are the assertions of the change's new tests, to which some may have moved.
    """
    before = [each for each in _assertions(old) if each.can_fail]
    written = _assertions(new)
    after = [each for each in written if each.can_fail]
    gone = _without(before, after)
    came = _without(after, before)
    for assertion in gone:
        if any(each.words == assertion.words for each in written if not each.can_fail):
            return f"The failure of {_quoted(assertion)} is swallowed."
        successors = [each for each in came if _is_about(assertion, each)]
        if successors and all(_is_looser(each, assertion) for each in successors):
            return f"{_quoted(assertion)} is loosened to {_quoted(successors[0])}."
    words = {word for block in new for word in block.words}
    for assertion in gone if len(gone) > len(came) else ():
        is_in_a_table = bool(came and assertion.values) and assertion.values <= words
        if not (is_in_a_table or assertion.words in elsewhere):
            return f"{_quoted(assertion)} is removed."
    for assertion in after:
        earlier = [each.conditions for each in before if each.words == assertion.words]
        kept = [each.conditions for each in after if each.words == assertion.words]
        if earlier and min(kept) > max(earlier):
            return f"{_quoted(assertion)} now runs only under a condition."
    if _exits(new) > _exits(old):
        return "It now ends early, before an assertion."
    return _lost_row(old, new)


def _assertions(parts: Sequence[Block]) -> list[Assertion]:
    return [assertion for block in parts for assertion in assertions_in(block.node)]


def _exits(parts: Sequence[Block]) -> int:
    return sum(early_exits(block.node) for block in parts)


def _without(assertions: list[Assertion], others: list[Assertion]) -> list[Assertion]:
    spare = Counter(each.words for each in others)
    rest: list[Assertion] = []
    for assertion in assertions:
        spare[assertion.words] -= 1
        if spare[assertion.words] < 0:
            rest.append(assertion)
    return rest


def _is_about(old: Assertion, new: Assertion) -> bool:
    """Whether `new` checks something that `old` did."""
    text = f" {' '.join(new.words)} "
    shares_a_subject = any(f" {' '.join(subject)} " in text for subject in old.subjects)
    return shares_a_subject or (_expects_an_error(old) and _expects_an_error(new))


def _expects_an_error(assertion: Assertion) -> bool:
    return any(word.lower().endswith(("raises", "throw", "throws")) for word in assertion.words)


def _is_looser(new: Assertion, old: Assertion) -> bool:
    added = set(new.words) - set(old.words)
    if _expects_an_error(new):
        return _expects_an_error(old) and (added <= _ANY_ERROR)
    return old.is_exact and (not new.is_exact or not added.isdisjoint(_SUMMARIES))


def _lost_row(old: Sequence[Block], new: Sequence[Block]) -> str:
    before = rows_in([block.node for block in old])
    after = rows_in([block.node for block in new])
    old_rows = {row.words for row in before}
    kept = {row.words for row in after}
    edited_keys = {row.key for row in after if row.words not in old_rows}
    words = {word for block in new for word in block.words}
    for index, row in enumerate(before):
        is_replaced = len(after) >= len(before) and after[index].words not in old_rows
        is_written_out = not after and words.issuperset(set(row.words) - set("[]{}"))
        if not (row.words in kept or row.key in edited_keys or is_replaced or is_written_out):
            return f"The case `{headline(row.text, 80)}` is taken out of its table."
    return ""


def _quoted(assertion: Assertion) -> str:
    return f"`{headline(assertion.text, 80)}`"
