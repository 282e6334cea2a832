"""Reading a value as Python, JavaScript, Go, Rust or Java would write it."""

import re
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Literal

MAX_DEPTH = 30
Kind = Literal["number", "text", "constant", "list", "tuple", "set", "map", "name", "object"]


@dataclass(frozen=True)
class Value:
    """A value, without the spelling of any one language."""

    kind: Kind
    text: str = ""  # Of a text or a constant, or the dotted name of a name or of an object's type.
    number: Decimal = Decimal(0)
    items: list["Value"] = field(default_factory=list["Value"])
    entries: list["Entry"] = field(default_factory=list["Entry"])  # Or an object's named fields.


@dataclass(frozen=True)
class Entry:
    key: Value
    value: Value


class NotALiteral(ValueError):
    """The text does not begin with a value."""


NULL = Value("constant", "null")
_CONSTANTS = {
    **dict.fromkeys(("None", "none", "null", "NULL", "Null", "nil", "Nil"), "null"),
    **dict.fromkeys(("True", "true", "TRUE"), "true"),
    **dict.fromkeys(("False", "false", "FALSE"), "false"),
    **dict.fromkeys(("NaN", "nan", "math.nan", "f64.NAN"), "NaN"),
    **dict.fromkeys(("Infinity", "Inf", "inf", "math.inf", "f64.INFINITY"), "Infinity"),
    "undefined": "undefined",
}
# The calls and types that only wrap one value, and those that only collect their arguments.
_WRAPPERS = {
    *("Ok", "Some", "Optional.of", "Promise.resolve", "String.from", "Box.new", "Vec.from"),
    *("Array.from", "int32", "int64", "uint", "uint32", "uint64", "float64"),
}
_COLLECTIONS: dict[str, Kind] = {
    **dict.fromkeys(("vec", "Vec.new", "List.of", "Arrays.asList"), "list"),
    **dict.fromkeys(("Set.of", "HashSet.new"), "set"),
}
_SETS = {"set", "frozenset", "Set", "HashSet.from", "BTreeSet.from"}
_EMPTY = {
    "Optional.empty": NULL,
    "String.new": Value("text"),
    "list": Value("list"),
    **dict.fromkeys(("dict", "Map", "Map.of", "HashMap.new", "BTreeMap.new"), Value("map")),
    **dict.fromkeys(_SETS, Value("set")),
}
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "0": "\0", "b": "\b", "f": "\f", "v": "\v", "a": "\a"}

_SPACE = re.compile(r"\s*")
_STRING = re.compile(
    r"""(?P<prefix>[bu]?r?)(?P<hashes>#*)(?P<quote>["'`“])"""
    r"""(?P<body>(?:\\.|[^\\])*?)(?:(?P=quote)|”)(?P=hashes)""",
    re.DOTALL,
)
_ESCAPE = re.compile(
    r"\\(?:x([\da-fA-F]{2})|u([\da-fA-F]{4})|u\{([\da-fA-F]{1,5})\}|(.))", re.DOTALL
)
_NUMBER = re.compile(
    r"(?P<sign>[-+]?) ?(?:(?P<radix>0x[\da-fA-F]+|0o[0-7]+|0b[01]+)"
    r"|(?P<digits>(?:[1-9][\d_]*|0)(?:\.\d+)?|\.\d+)(?P<power>[eE][-+]?\d{1,3})?"
    r"(?:_?[iuf](?:8|16|32|64|128|size)|[nLlfF])?)(?!\w|\.\d)",
    re.ASCII,
)
_MINUS_INFINITY = re.compile(r"-(?:Infinity|[Ii]nf|math\.inf)\b")
_NAME = re.compile(r"(?:new +)?([^\W\d][\w$]*(?:(?:\.|::)[^\W\d][\w$]*)*)(?:!(?=[\[(]))?")
# A type of Go before its braces, or the `map` that Go prints before a bracket.
_GO_TYPE = re.compile(
    r"(?:\[\d*\]|map\[\w+\])(?:\[\d*\]|map\[\w+\]|\*)*(?:interface\{\}|[\w.]+)(?=\{)|map(?=\[)"
)
_CONVERSION = re.compile(r"(?:\.(?:to_string|to_owned|to_vec|into)\(\))*")
_KEY_END = re.compile(r"\s*(?:=>|:|=)")
_COMMA = re.compile(r"\s*,")
_OPENING = re.compile(r"[(\[{]| (?=\{)")


@dataclass(frozen=True)
class Prefix:
    """The value that a text begins with, and what follows it."""

    value: Value
    rest: str


def read(text: str) -> Prefix:
    """Read the value at the start of `text`, or raise `NotALiteral`."""
    reader = _Reader(text)
    value = reader.value(depth=0)
    return Prefix(value, text[reader.position :])


class _Reader:
    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 0

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self.text, self.position)
        if match:
            self.position = match.end()
        return match

    def _peek(self) -> str:
        self._take(_SPACE)
        return self.text[self.position : self.position + 1]

    def value(self, depth: int) -> Value:
        if depth > MAX_DEPTH:
            raise NotALiteral
        if self._peek() == "&":
            self.position += 1
        value = self._bare_value(depth)
        self._take(_CONVERSION)
        return value

    def _bare_value(self, depth: int) -> Value:
        if string := self._take(_STRING):
            return _string(string)
        if number := self._take(_NUMBER):
            return _number(number)
        if self._take(_MINUS_INFINITY):
            return Value("constant", "-Infinity")
        if go_type := self._take(_GO_TYPE):
            group = self._group("map" if go_type[0].startswith("map") else "list", depth)
            return _with_inner_lists(group)
        if name := self._take(_NAME):
            return self._named(name[1].replace("::", "."), depth)
        match self._peek():
            case "[":
                return self._group("list", depth)
            case "{":
                group = self._group("object", depth)
                if group.items and not group.entries:
                    return Value("set", items=group.items)
                return _as_kind("map", group)
            case "(":
                group = self._group("tuple", depth)
                has_comma = self.text[: self.position - 1].rstrip().endswith(",")
                return group.items[0] if len(group.items) == 1 and not has_comma else group
            case _:
                raise NotALiteral

    def _named(self, name: str, depth: int) -> Value:
        if name in _CONSTANTS:
            return Value("constant", _CONSTANTS[name])
        opening = _OPENING.match(self.text, self.position)
        if not opening:
            return Value("name", name)
        self._take(_SPACE)
        return _call(name, self._group("object", depth))

    def _group(self, kind: Kind, depth: int) -> Value:
        """Read what is between two brackets. Go prints its values with no commas."""
        closing = _CLOSING[self._peek()]
        self.position += 1
        group = Value("object")
        while self._peek() != closing:
            first = self.value(depth + 1)
            if self._take(_KEY_END):
                key = Value("text", first.text) if first.kind == "name" else first
                group.entries.append(Entry(key, self.value(depth + 1)))
            else:
                group.items.append(first)
            if not self._take(_COMMA) and self._peek() in ("-", "+", "&"):
                raise NotALiteral  # It is a sum, which nothing here works out.
        self.position += 1
        return _as_kind(kind, group)


def _as_kind(kind: Kind, group: Value) -> Value:
    misfits = group.items if kind == "map" else group.entries
    if misfits and kind != "object":
        raise NotALiteral
    return Value(kind, items=group.items, entries=group.entries)


def _with_inner_lists(value: Value) -> Value:
    """Go has no sets, and leaves out the type before an inner slice's braces."""
    return replace(
        value,
        kind="list" if value.kind == "set" else value.kind,
        items=[_with_inner_lists(item) for item in value.items],
        entries=[Entry(entry.key, _with_inner_lists(entry.value)) for entry in value.entries],
    )


def _call(name: str, arguments: Value) -> Value:
    """Return what a call or a struct stands for."""
    items = arguments.items
    if not arguments.entries:
        if not items and name in _EMPTY:
            return _EMPTY[name]
        if name in _COLLECTIONS:
            return Value(_COLLECTIONS[name], items=items)
        if len(items) == 1 and name in _SETS and items[0].kind in ("list", "tuple", "set"):
            return Value("set", items=items[0].items)
        if len(items) == 1 and name in _WRAPPERS and not (name == "Some" and items[0] == NULL):
            return items[0]
    return Value("object", name, items=items, entries=arguments.entries)


def _string(match: re.Match[str]) -> Value:
    is_raw = "r" in match["prefix"] or match["quote"] == "`"
    text = Value("text", match["body"] if is_raw else _ESCAPE.sub(_unescaped, match["body"]))
    return Value("object", "bytes", items=[text]) if "b" in match["prefix"] else text


def _unescaped(match: re.Match[str]) -> str:
    if code := match[1] or match[2] or match[3]:
        return chr(int(code, 16))
    if match[4] in "\\'\"/":
        return match[4]
    return _ESCAPES.get(match[4], match[0])


def _number(match: re.Match[str]) -> Value:
    if match["radix"]:
        number = Decimal(int(match["radix"], 0))
    else:
        number = Decimal(match["digits"].replace("_", "") + (match["power"] or ""))
    return Value("number", number=number.copy_negate() if match["sign"] == "-" else number)
