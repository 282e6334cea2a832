"""The templates and the static files. Every value is escaped, and shown as text.

docs/workbench.md says which filter suits which text.
"""

import functools
import hashlib
import json
import re
from collections.abc import Iterable
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast

import jinja2
import msgspec
from markupsafe import Markup, escape
from rich.text import Text

from ...actors.models.base import parsed_arguments
from ...storage.content.contexts import Call
from ...storage.text import clip, counted, headline, visible
from ..operations import labels, wording
from ..operations.names import Names, Piece, name_of, without_addresses
from . import advice, markdown

HERE = Path(__file__).parent
MEDIA = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_CODE = re.compile("`([^`\n]+)`")
_NAMES = ContextVar[Names]("names")  # For the page being rendered. Macros see none of its values.


@functools.cache
def assets() -> dict[str, bytes]:
    """Return the static files by path. A path holds a digest of them all, so it can be cached."""
    files = {
        f.name: f.read_bytes() for f in sorted((HERE / "static").iterdir()) if f.suffix in MEDIA
    }
    digest = hashlib.sha256(b"".join(files.values())).hexdigest()[:10]
    return {f"/static/{digest}/{name}": content for name, content in files.items()}


def _visible_text(value: object) -> object:
    return visible(value) if type(value) is str else value


def _when(time: float, style: str = "ago") -> Markup:
    moment = datetime.fromtimestamp(time, UTC)
    form = Markup('<time class="{}" datetime="{}">{}</time>')
    return form.format(style, moment.isoformat(timespec="seconds"), f"{moment:%Y-%m-%d %H:%M} UTC")


def _linked(pieces: Iterable[Piece]) -> Markup:
    link = Markup('<a href="{}">{}</a>')
    return Markup().join(
        link.format(page, visible(text)) if page else _with_code(text) for text, page in pieces
    )


def _with_code(text: str) -> Markup:
    """Return `text`, with what it has in backticks as code."""
    parts = _CODE.split(visible(text))  # Every second one was in backticks.
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(part) if n % 2 else part for n, part in enumerate(parts))


def _told(text: str) -> Markup:
    """Return the runtime's own text, with names for its addresses and links for its commands."""
    return _linked(advice.in_text(text, _NAMES.get()))


def _failure(error: object) -> Markup:
    return _linked(advice.in_error(str(error), _NAMES.get()))


def _markdown(text: str, *, told: bool = False) -> Markup:
    """Render an agent's or a person's text. With `told`, the runtime wrote it around theirs."""
    return markdown.to_html(text, _told if told else lambda words: escape(without_addresses(words)))


def gist(text: str, names: Names, limit: int) -> str:
    """Return the start of any text on one line, with names and without Markdown's marks."""
    named = "".join(piece.text for piece in advice.in_text(text[: limit * 10], names))
    return headline(markdown.to_text(named), limit)


def _gist(text: str, limit: int = 200) -> str:
    return gist(text, _NAMES.get(), limit)


def _title_of(id: str) -> str:
    return _NAMES.get().title(id)


def _fitted(text: str, cells: int, *, tail: bool = False) -> str:
    """Cut `text` to fit a drawing, where it does not wrap. A Chinese character takes two cells.

    With `tail`, the end is kept instead of the start.
    """
    full_line = visible(headline(text, 1000))
    line = Text(full_line[::-1] if tail else full_line)
    line.truncate(cells, overflow="ellipsis")
    return line.plain[::-1] if tail else line.plain


def _arguments(call: Call) -> list[tuple[str, str]]:
    fields = parsed_arguments(call) or {"": call.arguments}
    return [
        (name, value if isinstance(value, str) else json.dumps(value, indent=1, ensure_ascii=False))
        for name, value in fields.items()
        if value not in ("{}", "")
    ]


def _assignments(values: dict[str, object]) -> str:
    return "\n".join(f"{key} = {msgspec.json.encode(v).decode()}" for key, v in values.items())


def _seen(thing: object, *names: str) -> dict[str, object]:
    """Return the fields `names` as the API shows them, for a form's `data-seen`."""
    return {name: msgspec.to_builtins(getattr(thing, name)) for name in names}


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HERE / "templates"),
        autoescape=True,
        finalize=_visible_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    cast(dict[str, Any], environment.filters).update(
        when=_when,
        cost=labels.format_cost,
        seen=_seen,
        who=name_of,
        title_of=_title_of,
        told=_told,
        failure=_failure,
        markdown=_markdown,
        gist=_gist,
        arguments=_arguments,
        assignments=_assignments,
        clip=clip,
        headline=headline,
        fitted=_fitted,
        counted=counted,
        thousands="{:,}".format,
        exactly=escape,  # For text that is sent back, such as a path or an editor's content.
    )
    cast(dict[str, Any], environment.globals).update(
        static=next(iter(assets())).rpartition("/")[0], wording=wording, labels=labels
    )
    return environment


def render(template: str, names: Names | None = None, /, **values: Any) -> str:
    previous = _NAMES.set(names or Names(None))
    try:
        return _environment().get_template(f"{template}.html").render(values)
    finally:
        _NAMES.reset(previous)
