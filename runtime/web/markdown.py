"""Agents' and people's Markdown as HTML that can run nothing and load nothing."""

import re
import threading
from collections.abc import Callable, Iterator, Sequence

from cachetools import LRUCache, cached
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from ...storage.text import visible

MAX_LENGTH = 20_000  # Characters. Past any of these limits, the text is shown as it was written.
MAX_NESTING = 16
MAX_TOKENS = 10_000
_SAFE_LINK = re.compile("https?://|mailto:", re.I)
# The marks of a heading that the runtime's own words precede, as in "It gave up: ## Why".
_QUOTED_HEADING = re.compile(r"(^@\S+ |[.:] )#{2,6} ")
# A page has its own first and second headings.
_TAGS = {"h1": "h3", "h2": "h3", "h3": "h4", "h5": "h4", "h6": "h4"}
Prose = Callable[[str], Markup]  # Turns a stretch of plain text into HTML.


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Parse every link, so that none is left as raw marks. `_inline` links only safe ones."""
        return True


# A reference's definition would be text that is stored and never shown.
_PARSER = _Parser("commonmark", {"html": False, "maxNesting": MAX_NESTING + 2})
_PARSER.enable(["table", "strikethrough"]).disable("reference")


def _count(tokens: Sequence[Token] | None) -> int:
    return sum(1 + len(token.children or ()) for token in tokens or ())


# A live page is rendered again on each event.
_PARSED = LRUCache[object, Sequence[Token] | None](10 * MAX_TOKENS, lambda each: 100 + _count(each))


@cached(_PARSED, lock=threading.Lock())
def _parse(text: str) -> Sequence[Token] | None:
    first_line, line_break, rest = visible(text).partition("\n")
    tokens = _PARSER.parse(_QUOTED_HEADING.sub(r"\1", first_line) + line_break + rest)
    inner = [child for token in tokens for child in token.children or ()]
    too_deep = any(token.level + token.nesting > MAX_NESTING for token in (*tokens, *inner))
    return None if too_deep or _count(tokens) > MAX_TOKENS else tokens


def _tokens(text: str) -> Sequence[Token] | None:
    """Return the tokens of `text`, or None if it is past a limit."""
    if len(text) > MAX_LENGTH:
        return None
    # The parser fills up a table's short rows, so a little text can make very many cells.
    lines = text.splitlines()
    most_cells = len(lines) * max((line.count("|") for line in lines), default=0)
    return None if most_cells > MAX_TOKENS else _parse(text)


def to_html(text: str, prose: Prose = escape) -> Markup:
    """Render `text`. Every tag is written here, and the only attribute from the text is a link."""
    tokens = _tokens(text)
    if tokens is None:
        return Markup('<div class="prose">{}</div>').format(prose(visible(text)))
    html = Markup().join(_block(token, prose) for token in tokens)
    # An entity can spell a control character.
    return Markup('<div class="markdown">{}</div>').format(Markup(visible(html)))


def to_text(text: str) -> str:
    """Return the words of `text` without its marks, for a line in a list."""
    tokens = _tokens(text)
    if tokens is None:
        return text
    blocks = [_words(token.children or [token]) for token in tokens]
    return " ".join(filter(None, blocks))


def _words(tokens: Sequence[Token]) -> str:
    literal = _marks_within_words(tokens)
    words: list[str] = []
    for position, token in enumerate(tokens):
        if position in literal:
            words.append(token.markup)
        else:
            words.append(" " if token.type.endswith("break") else token.content)
    return "".join(words)


def _block(token: Token, prose: Prose) -> Markup:
    if token.type == "inline":
        return Markup().join(_inline(token.children or [], prose))
    if token.type in ("fence", "code_block"):
        return Markup('<pre class="block">{}</pre>').format(token.content)
    if token.type == "ordered_list_open":
        return Markup('<ol start="{}">').format(token.attrs.get("start", 1))
    return Markup() if token.hidden else _tag(token)


def _tag(token: Token) -> Markup:
    form = "</{}>" if token.nesting < 0 else "<{}>"
    return Markup(form).format(_TAGS.get(token.tag, token.tag))


def _inline(tokens: Sequence[Token], prose: Prose) -> Iterator[Markup]:
    literal = _marks_within_words(tokens)
    target = ""  # Of the link that is open.
    for position, token in enumerate(tokens):
        if token.type == "text":
            yield escape(token.content) if target else prose(token.content)
        elif token.type == "code_inline":
            yield _code(token.content, escape if target else prose)
        elif token.type == "image":  # Loading it would tell its host who reads the page.
            yield escape(f"{token.content or 'An image'} ({token.attrs['src']})")
        elif token.type == "link_open":
            target = str(token.attrs["href"])
            if _SAFE_LINK.match(target):
                link = Markup('<a href="{0}" title="{0}" target="_blank" rel="noreferrer">')
                yield link.format(target)
        elif token.type == "link_close":
            yield Markup("</a>") if _SAFE_LINK.match(target) else escape(f" ({target})")
            target = ""
        elif position in literal:
            yield escape(token.markup)
        else:
            yield _tag(token)


def _code(content: str, prose: Prose) -> Markup:
    """Return a code span, unless `prose` has something to show for it, as it may for a command."""
    written = f"`{content}`"
    if content.startswith("folkmoot ") and (shown := prose(written)) != escape(written):
        return shown
    return Markup("<code>{}</code>").format(content)


def _marks_within_words(tokens: Sequence[Token]) -> set[int]:
    """Return the positions of emphasis that is more likely code, as in __init__.py or a*b*c."""
    literal: set[int] = set()
    opened: list[int] = []
    for position, token in enumerate(tokens):
        if token.type in ("em_open", "strong_open"):
            opened.append(position)
        elif token.type in ("em_close", "strong_close"):
            start = opened.pop()
            before = tokens[start - 1].content[-1:] if start else ""
            if token.markup == "__" or before.isalnum():
                literal |= {start, position}
    return literal
