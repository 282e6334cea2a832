"""A settings file with its hooks' URLs hidden, since whoever knows one can post to it.

The file may not parse, and a comment may hold an old URL. So this works on the text, and hides each
URL unless another setting has it in plain view. A numbered mark stands for each, and is replaced
by it when the text is saved.
"""

import re

from ...storage.errors import Error
from . import toml
from .settings import FILE, Settings

# The value of a `url` key in any of TOML's quotes or in none, or a URL anywhere else.
_URL = re.compile(
    r"""\burl["']?[ \t]*=[ \t]*(?:"{3}(.+?)"{3}|'{3}(.+?)'{3}"""
    r"""|"((?:[^"\\\n]|\\.)+)|'([^'\n]+)|([^\s"']\S*))"""
    r"""|(https?://[^\s"']+)""",
    re.IGNORECASE | re.DOTALL,
)
_MARK = re.compile("\N{BULLET}{3}URL \\d+\N{BULLET}{3}")


class HiddenUrls:
    """The URLs to hide in one version of the file."""

    def __init__(self, text: str) -> None:
        in_plain_view = _urls_outside_hooks(text)
        urls = dict.fromkeys(url for url in _urls_in(text) if url not in in_plain_view)
        self._marks = {url: _mark(number) for number, url in enumerate(urls, 1)}

    def hide(self, text: str) -> str:
        def hidden(match: re.Match[str]) -> str:
            group = match.lastindex or 0
            before = text[match.start() : match.start(group)]
            after = text[match.end(group) : match.end()]
            return before + self._marks.get(match[group], match[group]) + after

        return _URL.sub(hidden, text)

    def restore(self, text: str) -> str:
        urls = {mark: url for url, mark in self._marks.items()}

        def restored(match: re.Match[str]) -> str:
            if match[0] not in urls:
                raise Error(f"{match[0][:40]} stands for no URL in the file.", "Type the URL.")
            return urls[match[0]]

        return _MARK.sub(restored, text)


def _mark(number: int) -> str:
    dots = "\N{BULLET}" * 3
    return f"{dots}URL {number}{dots}"


def _urls_in(text: str) -> list[str]:
    return [match[match.lastindex or 0] for match in _URL.finditer(text)]


def _urls_outside_hooks(text: str) -> set[str]:
    """Return none for a file that does not parse, where any URL may be a hook's."""
    try:
        values = toml.parse(text, Settings, FILE)
    except Error:
        return set()
    values.pop("hooks", None)
    return set(_urls_in(str(values)))
