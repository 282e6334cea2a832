"""The templates and the static files. Every value is escaped, and shown as text."""

import functools
import hashlib
import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast

import jinja2
import msgspec
from markupsafe import Markup, escape
from rich.text import Text

from ...actors.kernel.records import HUMAN
from ...actors.models.base import parsed_arguments
from ...storage.content.contexts import Call
from ...storage.text import clip, counted, headline, visible
from ..operations import labels, wording

HERE = Path(__file__).parent
MEDIA = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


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


def _who(address: str) -> str:
    """Return an address as a name, without the run's id, which the page gives."""
    role, *rest = address.removeprefix(HUMAN).split("/")
    return " ".join([role, *rest[1:]])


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
        who=_who,
        arguments=_arguments,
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


def render(template: str, **values: Any) -> str:
    return _environment().get_template(f"{template}.html").render(values)
