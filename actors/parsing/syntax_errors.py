"""Finding the syntax error that a change brings into a file of code or of data."""

import json
import re
import tomllib
from typing import Any, NamedTuple

import tomlkit
import yaml
from tomlkit.exceptions import ParseError, TOMLKitError
from tree_sitter import Node

from ...storage.text import headline
from ..settings.parsers import from_toml
from . import source, syntax
from .syntax import Grammar

MAX_ERRORS = 100
MAX_YAML_DEPTH = 200  # The parser's time grows with the square of the depth.
# Python that may be newer than the one that runs Folkmoot, and than the grammar too.
_NEWEST_PYTHON = re.compile(
    rb"\s*((async +)?def +\w+\[|class +\w+\[|type +\w+|lazy +(import|from) |except\b.*,)"
    rb"|.*[\[({]\*.* for "
)
_FORMAT_STRING = re.compile(rb"""(?i)\b(r?[ft]|[ft]r)["']""")  # Python 3.12 allows more in one.
_JSON_WITH_COMMENTS = re.compile(
    r"\.jsonc$|(^|/)(\.vscode/|\.devcontainer/|([tj]sconfig|\.|deno|tslint|turbo|typedoc)[^/]*$)"
)
_JSON_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_JSON_COMMENT = re.compile(rf"({_JSON_STRING})|//.*|/\*[\s\S]*?(?:\*/|\Z)")
_JSON_LAST_COMMA = re.compile(rf"({_JSON_STRING})|,(?=\s*+[\]}}])")
_TEMPLATE = re.compile(r"(?<!\$)\{\{|\{%|<%")


class Problem(NamedTuple):
    """A syntax error."""

    line: int  # From 1, or 0 if it is not known.
    message: str
    is_certain: bool = True  # A grammar of tree-sitter may be behind its language.


def brought_in(path: str, before: bytes, after: bytes) -> Problem | None:
    """Return the first syntax error of the content `after` that `before` did not have."""
    problems = _problems(path, after)
    if not problems or len(before) > syntax.MAX_SOURCE:
        return None
    earlier = _problems(path, before)
    if not earlier:
        return problems[0]
    old_lines = before.splitlines()
    new_lines = after.splitlines()
    faulty_lines = {_line(old_lines, problem.line) for problem in earlier}
    messages = {problem.message for problem in earlier}
    for problem in problems:
        line = _line(new_lines, problem.line)
        is_in_new_text = line not in old_lines and problem.message not in messages
        if line not in faulty_lines and (is_in_new_text or len(problems) > len(earlier)):
            return problem
    return None


def _line(lines: list[bytes], number: int) -> bytes:
    return lines[number - 1] if 0 < number <= len(lines) else b""


def _problems(path: str, data: bytes) -> list[Problem]:
    """Return a file's syntax errors. Most parsers stop at the first."""
    if len(data) > syntax.MAX_SOURCE or not data.strip():
        return []
    grammar = syntax.any_grammar_of(path)
    if grammar is syntax.PYTHON:
        return _in_python(data)
    if grammar:
        return _by_grammar(grammar, data)
    text = data.decode("utf-8-sig", errors="replace")
    try:
        if path.endswith((".json", ".jsonc")):
            return _in_json(path, text)
        if path.endswith(".toml"):
            return _in_toml(text)
        if path.endswith((".yaml", ".yml")):
            return _in_yaml(text)
    except (RecursionError, ValueError):  # Too deep, or with too long a number or key.
        pass
    return []


def _by_grammar(grammar: Grammar, data: bytes) -> list[Problem]:
    root = syntax.parse_within_limits(grammar, data)
    if not root:
        return [Problem(0, "much of it cannot be parsed", is_certain=False)]
    problems: list[Problem] = []
    pending = [root]
    while pending and len(problems) < MAX_ERRORS:
        node = pending.pop()
        if faulty := [child for child in node.children if child.has_error]:
            pending += reversed(faulty)
        elif node.has_error:
            problems.append(_problem_at(node, data))
    return problems


def _problem_at(node: Node, data: bytes) -> Problem:
    if node.is_missing:
        return Problem(node.start_point.row + 1, f"`{node.type}` is missing", is_certain=False)
    # What was parsed well before the error is often a part of its node.
    start = next((child for child in node.children if not child.is_named), node)
    text = headline(data[start.start_byte : node.end_byte].decode(errors="replace"), 40)
    return Problem(start.start_point.row + 1, f"cannot parse `{text}`", is_certain=False)


def _in_python(data: bytes) -> list[Problem]:
    """Ask Python, which is exact. Where it may be too old for the line, ask the grammar."""
    try:
        source.parse(data)
    except SyntaxError as error:
        lines = data.splitlines()
        number = error.lineno or 0
        if isinstance(error, IndentationError) or not _may_be_newer_python(error, lines):
            return [Problem(number, error.msg)]
        problems = _by_grammar(syntax.PYTHON, data)
        if not any(_NEWEST_PYTHON.match(_line(lines, problem.line)) for problem in problems):
            return problems
    return []


def _may_be_newer_python(error: SyntaxError, lines: list[bytes]) -> bool:
    first = error.lineno or 1
    marked = lines[first - 1 : max(error.end_lineno or 0, first)]
    if any(_NEWEST_PYTHON.match(line[:500]) or _FORMAT_STRING.search(line) for line in marked):
        return True
    return error.msg.startswith("f-string")  # Such an error is marked at the string's end.


def _in_json(path: str, text: str) -> list[Problem]:
    """Comments are allowed. So are last commas, in a file with a comment or a name known for it."""
    if not path.endswith(("package.json", "composer.json")):
        without_comments = _JSON_COMMENT.sub(_blanked_unless_string, text)
        if without_comments != text or _JSON_WITH_COMMENTS.search(path):
            text = _JSON_LAST_COMMA.sub(_blanked_unless_string, without_comments)
    try:
        json.loads(text.rstrip() or "null")
    except json.JSONDecodeError as error:
        return [Problem(error.lineno, error.msg)]
    return []


def _blanked_unless_string(match: re.Match[str]) -> str:
    return match[1] or " " + "\n" * match[0].count("\n")


def _in_toml(text: str) -> list[Problem]:
    try:
        from_toml(text)
    except tomllib.TOMLDecodeError:
        try:
            tomlkit.parse(text)  # It is slower, but knows TOML 1.1.
        except TOMLKitError as error:
            return [
                Problem(error.line if isinstance(error, ParseError) else 0, headline(str(error)))
            ]
    return []


def _in_yaml(text: str) -> list[Problem]:
    """Nothing is built from the text, so any tag is allowed. A template is not YAML yet."""
    if _TEMPLATE.search(text):
        return []
    parser: Any = yaml
    depth = 0
    try:
        for event in parser.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            if depth > MAX_YAML_DEPTH:
                break
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 0
        return [Problem(line, error.problem or "it is not YAML")]
    except yaml.YAMLError as error:
        return [Problem(0, headline(str(error)))]
    return []
