"""Whether two answers to an example mean the same, however each is spelled.

A false difference costs model calls, and a false agreement hides a misreading. So wherever either
could be the case, the comparison is "unclear".
"""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from ...parsing import literals
from ...parsing.literals import NULL, Entry, NotALiteral, Value

MAX_ANSWER = 1000  # Characters. An answer is cut to this, and one so long is not compared.
Comparison = Literal["same", "different", "unclear"]


@dataclass(frozen=True)
class Failure:
    """An answer that expects an error."""

    name: str = ""  # With dots, and empty if any error will do.
    message: str = ""
    manner: Literal["", "panic", "returned"] = ""  # Go and Rust tell these two apart.


_FENCE = re.compile(r"```(?:\w*\n)?(.*?)```|`([^`]*)`\.?|\*\*(.*)\*\*\.?", re.DOTALL)
_NUMBERING = re.compile(r"\d[.)] +(?=\S)")
_LEAD = re.compile(
    r"(?:(?:it|this|the (?:call|result|answer|output|value)|result|answer|output|should|will|must"
    r"|returns?|gives?|yields?|evaluates to|resolves (?:to|with)|equals?|expects?|i expect|is|be)"
    r"(?::\s*|\s+)|(?:=>|->|→|={1,3})\s*)*",
    re.IGNORECASE,
)
# What may follow a value: nothing, or a remark on it.
_REMARK = re.compile(
    r"[.;]?\s*$|\s+(?:\(|#|//|[\u2013\u2014]|--? [a-z]{2})|[,;.]?\s+(?i:because|since|as)\b"
)
_HEDGE = re.compile(r"\b(?:or|unless|otherwise|maybe|probably|either|depend\w*|but)\b|\?", re.I)
_NO_ANSWER = re.compile(
    r"\W*$|n/a$|.*\b(?:unknown|unspecified|unclear|ambiguous|depends|not sure|not specified)\b",
    re.IGNORECASE,
)
_EMPTY = re.compile(r"(?:an |the )?empty (\w+)", re.IGNORECASE)
_EMPTY_VALUES = {
    **dict.fromkeys(("string", "str"), '""'),
    **dict.fromkeys(("list", "array", "slice", "vec", "vector"), "[]"),
    **dict.fromkeys(("dict", "dictionary", "map", "object"), "{}"),
}
_RAISES = re.compile(
    r"(?:(?P<panic>panic(?:s|ked)?!?)|raises?|throws?|rejects?|fails?(?= with|\.?$)"
    r"|(?:an? )?(?:non-nil )?(?:errors?|exception|err)(?![\w.]*\.\w))(?!\w)"
    r"(?::|\s+with\b)?\s*(?:an? |new )?",
    re.IGNORECASE,
)
_ERROR_NAME = re.compile(
    r"(?:\w+\.)*(?:[A-Z]\w*(?:Error|Exception)\b|Err[A-Z])|errors\.New\(|fmt\.Errorf\("
)
_TYPE = re.compile(r"`?((?:\w+(?:\.|::))*[A-Z]\w*(?:(?:\.|::)\w+)*)`?")
_QUOTED = re.compile(r"""(?<!\w)(["'])(.+)\1""")
_NEGATION = re.compile(r"(?:no|not|nothing|none|nil|null|never)\b", re.IGNORECASE)
_ANY_ERROR = ("Error", "Exception", "Err", "err", "error", "errors.New", "fmt.Errorf")
_GO_RESULTS = re.compile(r"\((.+), *([^,()]+(?:\(.*\))?)\)|(.+), *([^,()]+(?:\(.*\))?)", re.DOTALL)
_CONTAINERS = ("list", "tuple", "set", "map")


def compare(first: str, second: str, example: str = "") -> Comparison:
    """Compare two answers to `example`, which either may repeat before its result."""
    if max(len(first), len(second)) >= MAX_ANSWER:
        return "unclear"
    first = _without_framing(first, example)
    second = _without_framing(second, example)
    one = _meaning(first)
    other = _meaning(second)
    if first == second:
        is_an_answer = (one and not _is_word(one)) or not _NO_ANSWER.match(first)
        return "same" if is_an_answer else "unclear"
    if _is_quotation_of(one, second) or _is_quotation_of(other, first):
        # A tool's argument is quoted already, so a model may leave out a text's own quotes.
        return "same" if not one or not other or _is_word(one) or _is_word(other) else "unclear"
    if not one or not other:
        return "unclear"
    return _compare_meanings(one, other)


def _compare_meanings(one: Value | Failure, other: Value | Failure) -> Comparison:
    if isinstance(one, Value) and isinstance(other, Value):
        return _compare_values(one, other)
    if isinstance(one, Failure) and isinstance(other, Failure):
        return _compare_failures(one, other)
    value = one if isinstance(one, Value) else other
    may_be_an_error = isinstance(value, Value) and value.kind in ("name", "object", "tuple")
    return "unclear" if may_be_an_error and _looks_like_an_error(value) else "different"


def _is_word(meaning: Value | Failure) -> bool:
    return isinstance(meaning, Value) and meaning.kind == "name"


def _is_quotation_of(meaning: Value | Failure | None, answer: str) -> bool:
    return meaning == Value("text", answer)


def _looks_like_an_error(meaning: Value | Failure) -> bool:
    """Whether a value could be a way of naming an error, as `NotFound` could."""
    if isinstance(meaning, Failure) or meaning.kind == "name":
        return True
    if meaning.kind == "tuple":
        return any(map(_looks_like_an_error, meaning.items[-1:]))
    return meaning.kind == "object" and all(item.kind == "text" for item in meaning.items)


# Reading one answer.


def _without_framing(answer: str, example: str) -> str:
    text = _unfenced(answer)
    if numbering := _NUMBERING.match(text):
        text = text[numbering.end() :]
    for repeated in (f"`{example}`", example):
        if example and text.startswith(repeated) and text != repeated:
            return _unfenced(text.removeprefix(repeated).removeprefix(":"))
    return text


def _unfenced(text: str) -> str:
    fence = _FENCE.fullmatch(text.strip())
    return "".join(fence.groups("")).strip() if fence else text.strip()


def _meaning(answer: str) -> Value | Failure | None:
    """Return what an answer expects, or None if that cannot be told."""
    lead = _LEAD.match(answer)
    assert lead is not None
    text = answer[lead.end() :]
    if text.startswith("`"):
        text = text.replace("`", "", 2)
    if (empty := _EMPTY.match(text)) and empty[1].lower() in _EMPTY_VALUES:
        text = _EMPTY_VALUES[empty[1].lower()] + text[empty.end() :]
    is_returned = "return" in lead[0].lower()
    return _go_results(text) or _failure(text, is_returned=is_returned) or _value(text)


def _value(text: str) -> Value | None:
    try:
        prefix = literals.read(text)
    except NotALiteral:
        return None
    if _REMARK.match(prefix.rest) and not _HEDGE.search(prefix.rest):
        return prefix.value
    return None


def _go_results(text: str) -> Value | Failure | None:
    """Read a value with its error, as a function of Go returns them: `3, nil` or `0, err`."""
    match = _GO_RESULTS.fullmatch(text.removesuffix("."))
    if not match:
        return None
    results = _value(f"({match[1] or match[3]})")
    error = (match[2] or match[4]).strip()
    if not results or _is_word(results):
        return None
    return results if error == "nil" else _failure(error, is_returned=True)


def _failure(text: str, *, is_returned: bool) -> Failure | None:
    manner = "returned" if is_returned else ""
    if text.startswith("Err("):
        manner = "returned"
    if raises := _RAISES.match(text):
        text = text[raises.end() :].removeprefix("(")
        if raises["panic"]:
            manner = "panic"
    elif not _ERROR_NAME.match(text.removeprefix("new ").replace("::", ".")):
        return None
    text = text.removeprefix("new ")
    quoted = _QUOTED.search(text)
    unquoted = _QUOTED.sub("", text).partition(": ")[0]
    if _NEGATION.match(text) or _HEDGE.search(unquoted):
        return None
    named = _TYPE.match(text)
    name = named[1].replace("::", ".") if named else ""
    if name in _ANY_ERROR or (named and _begins_a_sentence(named)):
        name = ""
    return Failure(name, quoted[2] if quoted else "", manner)


def _begins_a_sentence(name: re.Match[str]) -> bool:
    """Whether a capitalised word starts a message, as in `Invalid input`, and names no type."""
    return name[1].istitle() and name[1].isalpha() and name.string[name.end() :].startswith(" ")


# Comparing two.


def _compare_failures(one: Failure, other: Failure) -> Comparison:
    if one.manner and other.manner and one.manner != other.manner:
        return "different"
    if one.name and other.name:
        ones = one.name.split(".")
        others = other.name.split(".")
        if ones[-1] not in others and others[-1] not in ones:
            return "different"
    is_one_message = one.message in other.message or other.message in one.message
    return "same" if is_one_message else "unclear"


def _compare_values(one: Value, other: Value) -> Comparison:
    if one == other:
        return "same"
    kinds = {one.kind, other.kind}
    if "name" in kinds:
        return _compare_names(one, other)
    if "object" in kinds:
        return _compare_objects(one, other)
    if kinds == {"number"}:
        is_fraction = any(n != n.to_integral_value() for n in (one.number, other.number))
        is_close = math.isclose(one.number, other.number, rel_tol=1e-6)
        return "unclear" if is_fraction and is_close else "different"
    if kinds == {"map"}:
        return _compare_entries(one.entries, other.entries)
    if kinds.issubset(_CONTAINERS):
        return _compare_collections(one, other)
    # A tuple that ends with nothing may be Go's value with no error.
    if any(value.kind == "tuple" and value.items[-1:] == [NULL] for value in (one, other)):
        return "unclear"
    return "different"


def _compare_names(one: Value, other: Value) -> Comparison:
    """A bare name is a text without its quotes, or a constant whose value is not known here."""
    if {one.kind, other.kind} == {"name", "text"}:
        return "same" if one.text == other.text else "unclear"
    if one.kind != other.kind:
        return "unclear"
    if _is_one_type(one.text, other.text):
        return "same"
    owners = {value.text.rpartition(".")[0] for value in (one, other)}
    is_one_spelling = one.text.casefold() == other.text.casefold()
    return "different" if len(owners) == 1 and all(owners) and not is_one_spelling else "unclear"


def _is_one_type(one: str, other: str) -> bool:
    """Whether two capitalised names are the same, but for a module that one leaves out."""
    shorter, longer = sorted((one, other), key=len)
    is_capitalised = shorter.rpartition(".")[2][:1].isupper()
    return is_capitalised and f".{longer}".endswith(f".{shorter}")


def _compare_objects(one: Value, other: Value) -> Comparison:
    if one.kind == other.kind:
        shorter, longer = sorted((one.text, other.text), key=len)
        is_comparable = f".{longer}".endswith(f".{shorter}")
    else:
        is_comparable = "map" in (one.kind, other.kind)
    # An argument that one leaves out may have just that value by default.
    if not is_comparable or len(one.items) != len(other.items):
        return "unclear"
    if sorted(map(_key_text, one.entries)) != sorted(map(_key_text, other.entries)):
        return "unclear"
    items = map(_compare_values, one.items, other.items)
    return _overall([*items, _compare_entries(one.entries, other.entries)])


def _compare_collections(one: Value, other: Value) -> Comparison:
    if one.entries or other.entries:
        return "different"
    if "set" in (one.kind, other.kind):
        in_other = _overall(_best_match(item, other.items) for item in one.items)
        in_one = _overall(_best_match(item, one.items) for item in other.items)
        result = _overall([in_other, in_one])
    elif len(one.items) != len(other.items):
        result = "different"
    else:
        result = _overall(map(_compare_values, one.items, other.items))
    return "unclear" if result == "same" and one.kind != other.kind else result


def _best_match(item: Value, candidates: list[Value]) -> Comparison:
    results = {_compare_values(item, candidate) for candidate in candidates}
    if "same" in results:
        return "same"
    return "unclear" if "unclear" in results else "different"


def _compare_entries(ones: list[Entry], others: list[Entry]) -> Comparison:
    by_key = {_key_text(entry): entry for entry in others}
    if set(map(_key_text, ones)) != by_key.keys():
        is_plain = all(entry.key.kind in ("text", "number") for entry in (*ones, *others))
        return "different" if is_plain or len(ones) != len(others) else "unclear"
    results: list[Comparison] = []
    for entry in ones:
        counterpart = by_key[_key_text(entry)]
        results.append(_compare_values(entry.value, counterpart.value))
        if entry.key.kind != counterpart.key.kind:  # JavaScript's 1 and "1" are one key.
            results.append("unclear")
    return _overall(results)


def _key_text(entry: Entry) -> str:
    key = entry.key
    if key.kind == "number":
        return str(key.number)
    return key.text if key.kind == "text" else repr(key)


def _overall(parts: Iterable[Comparison]) -> Comparison:
    results = set(parts)
    if "different" in results:
        return "different"
    return "unclear" if "unclear" in results else "same"
