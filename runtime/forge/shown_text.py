"""What a reader sees of an issue's Markdown. Agents are told no more than that.

A forge hides comments, tags and their attributes, unused definitions and invisible characters.
So the Markdown is rendered as a forge would, and the text is taken from the page.
"""

import re
from collections.abc import Set
from dataclasses import dataclass
from html.parser import HTMLParser

from markdown_it import MarkdownIt

CODE_LEFT_OUT = "[code left out]"
# Controls, zero-width and reordering characters, variation selectors, and Unicode's tags.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u180b-\u180f\u200b-\u200f"
    "\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff9-\ufffb"
    "\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
# The forge shows no content of these.
_HIDING = frozenset(
    [
        *("script", "style", "template", "title", "head", "noscript", "noembed", "noframes"),
        *("iframe", "object", "svg", "math", "rp", "video", "audio", "textarea", "xmp"),
    ]
)
_BLOCKS = frozenset(["p", "div", "blockquote", "table", "details", "summary", "dl", "dt", "dd"])
_HEADINGS = {f"h{level}": "#" * level for level in range(1, 7)}
_INLINE_MARKS = {"del": "~~", "s": "~~", "strike": "~~"}
_KNOWN = frozenset(
    [
        *(*_BLOCKS, *_HEADINGS, *_INLINE_MARKS, "a", "b", "br", "code", "em", "hr", "i", "img"),
        *("kbd", "li", "ol", "pre", "span", "strong", "sub", "sup", "tbody", "td", "th", "thead"),
        *("tr", "ul"),
    ]
)
_FOOTNOTE = re.compile(
    r"(?m)^[ >]{0,9}(\[\^[^\]\s]{1,100}\]):.*(?:\n(?:[ \t]*\n)?(?: {4}|\t).*|\n[^\s\[].*)*"
)
_FOOTNOTE_USE = re.compile(r"\[\^[^\]\s]{1,100}\](?!:)")
# Emphasis stays as it was typed, so that `__init__` and `*args` survive.
_MARKDOWN = MarkdownIt("commonmark").enable("table").disable("emphasis")


@dataclass(frozen=True)
class Shown:
    text: str
    prose: str  # Without any code, and with the target of each link.
    hides_text: bool
    lacks_code: bool  # Some code was left out.


def without_invisible(text: str) -> str:
    return _INVISIBLE.sub("", text)


def shown(markdown: str, secret_lines: Set[str] | None = None) -> Shown:
    """Return the text that a forge shows for `markdown`.

    With `secret_lines`, leave out every block of code, and whatever repeats one of those lines.
    """
    typed = markdown.replace("\r\n", "\n")
    used = set(_FOOTNOTE_USE.findall(typed))
    source = _FOOTNOTE.sub(lambda note: note[0] if note[1] in used else "", typed)
    page = _Page(secret_lines)
    # The comment ends one that is open. What is never closed stays in the parser.
    page.feed(f"{_MARKDOWN.render(source)}<!---->")
    text = "".join(page.parts)
    visible = without_invisible(text)
    lines = [line.rstrip() for line in visible.split("\n")]
    if secret_lines:
        lines = [CODE_LEFT_OUT if line.strip("-+> \t") in secret_lines else line for line in lines]
    text_shown = re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()
    return Shown(
        text=text_shown,
        prose=without_invisible("".join(page.prose)),
        hides_text=page.hides_text or source != typed,
        lacks_code=secret_lines is not None and CODE_LEFT_OUT in text_shown,
    )


class _Page(HTMLParser):
    """Collects a page's text, with Markdown's marks for headings, lists and code."""

    def __init__(self, secret_lines: Set[str] | None) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.prose: list[str] = []
        self.hides_text = False
        self._secret_lines = secret_lines
        self._hidden_by: list[str] = []  # The element that hides text, once for each that is open.
        self._code_tag = ""  # "pre" or "code", while inside one.
        self._code: list[str] = []
        self._lists: list[int | None] = []  # The next number of each open list that has numbers.
        self._at_item = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        if self._hidden_by:
            if tag == self._hidden_by[0]:
                self._hidden_by.append(tag)
        elif tag in _HIDING or "hidden" in attributes or _is_styled_away(attributes):
            self.hides_text = True
            if tag not in ("img", "br", "hr", "input"):  # These are never closed.
                self._hidden_by.append(tag)
        elif not self._code_tag:
            self._open(tag, attributes)

    def _open(self, tag: str, attributes: dict[str, str | None]) -> None:
        self.hides_text |= tag not in _KNOWN
        if tag in ("pre", "code"):
            self._code_tag = tag
        elif tag == "ul":
            self._lists.append(None)
        elif tag == "ol":
            start = attributes.get("start") or ""
            self._lists.append(int(start) if re.fullmatch("[0-9]{1,9}", start) else 1)
        elif tag == "li":
            self._begin_item()
        elif tag in _HEADINGS:
            self.parts.append(f"\n\n{_HEADINGS[tag]} ")
        elif tag == "a":
            self.prose.append(f"{attributes.get('href') or ''} ")
        elif tag == "img":
            self.parts.append("[an image]")
        elif tag == "br" or (tag in _BLOCKS and not self._at_item):
            self.parts.append("\n")
        elif tag in _INLINE_MARKS:
            self.parts.append(_INLINE_MARKS[tag])

    def _begin_item(self) -> None:
        number = self._lists[-1] if self._lists else None
        if number is not None:
            self._lists[-1] = number + 1
        indent = "  " * min(len(self._lists) - 1, 10)
        if self.parts and not self.parts[-1].endswith("\n"):
            self.parts.append("\n")
        self.parts.append(f"{indent}- " if number is None else f"{indent}{number}. ")
        self._at_item = True

    def handle_endtag(self, tag: str) -> None:
        if self._hidden_by:
            if tag == self._hidden_by[0]:
                self._hidden_by.pop()
        elif self._code_tag:
            if tag == self._code_tag:
                self._end_code()
        elif tag in ("ul", "ol") and self._lists:
            self._lists.pop()
            self.parts.append("" if self._lists else "\n")
        elif tag in ("td", "th"):
            self.parts.append(" | ")
        elif tag == "tr":
            self.parts.append("\n")
        elif tag in _BLOCKS or tag in _HEADINGS:
            self.parts.append("\n\n" if not self._lists else "\n")
        elif tag in _INLINE_MARKS:
            self.parts.append(_INLINE_MARKS[tag])

    def _end_code(self) -> None:
        code = "".join(self._code).strip("\n")
        is_block = self._code_tag == "pre"
        secret = self._secret_lines
        longest = max(map(len, re.findall("`+", code)), default=0)
        marks = "`" * max(longest + 1, 3 if is_block else 1)
        if secret is not None and (is_block or "\n" in code or code.strip() in secret):
            text = CODE_LEFT_OUT
        else:
            text = f"{marks}\n{code}\n{marks}" if is_block else f"{marks}{code}{marks}"
        self.parts.append(f"\n{text}\n\n" if is_block else text)
        self.prose.append(" (code) ")
        self._code_tag = ""
        self._code = []
        self._at_item = False

    def handle_data(self, data: str) -> None:
        if self._hidden_by:
            return
        if self._code_tag:
            self._code.append(data)
            return
        self.prose.append(data)
        if data.strip("\n"):  # Otherwise it only lays out the tags.
            self.parts.append(data)
            self._at_item = False

    def handle_comment(self, data: str) -> None:
        self.hides_text |= bool(data.strip())

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """A browser takes `<![` for a comment, where some versions of Python raise."""
        self.hides_text = True
        end = self.rawdata.find(">", i)
        return end + 1 if end >= 0 else -1


def _is_styled_away(attributes: dict[str, str | None]) -> bool:
    style = (attributes.get("style") or "").lower()
    return bool(re.search(r"display\s*:\s*none|visibility|opacity|font-size\s*:\s*0", style))
