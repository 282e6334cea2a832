"""Finding the links that lead to no file or no heading. Links to other sites are not followed."""

import itertools
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple
from urllib.parse import unquote

from markdown_it import MarkdownIt

MARKDOWN = MarkdownIt("commonmark").enable("table")
ELSEWHERE = re.compile(r"[a-z][a-z0-9+.-]*:|//", re.IGNORECASE)


class BrokenLink(NamedTuple):
    page: str
    target: str
    problem: str  # "no such file" or "no such heading".

    def __str__(self) -> str:
        return f"`{self.page}` links to `{self.target}`: {self.problem}"


def broken_links(files: list[str], read: Callable[[str], str]) -> list[BrokenLink]:
    """Check the Markdown pages among `files`, which are paths from the project's top folder."""
    pages = {path: read(path) for path in sorted(files) if path.endswith(".md")}
    anchors = {path: _anchors(text) for path, text in pages.items()}
    existing = {".", *files, *(folder for path in files for folder in _folders_above(path))}
    broken = []
    for page, text in pages.items():
        for target in dict.fromkeys(_targets(text)):
            address, _, anchor = target.partition("#")
            path = _resolve(page, address.partition("?")[0])
            if path.partition("/")[0] == "..":  # Outside the project.
                continue
            if path not in existing:
                broken.append(BrokenLink(page, target, "no such file"))
            elif anchor and path in anchors and anchor.lower() not in anchors[path]:
                broken.append(BrokenLink(page, target, "no such heading"))
    return broken


def _targets(text: str) -> Iterator[str]:
    for block in MARKDOWN.parse(text):
        for token in block.children or ():
            target = str(token.attrs.get("href") or token.attrs.get("src") or "")
            if target and not ELSEWHERE.match(target):
                yield unquote(target)


def _anchors(text: str) -> set[str]:
    """Return the anchors that the page's HTML sets, and those that GitHub gives its headings."""
    anchors = {name.lower() for name in re.findall(r'<[^<>]*\b(?:id|name)="([^"]+)"', text)}
    seen: Counter[str] = Counter()
    for opening, title in itertools.pairwise(MARKDOWN.parse(text)):
        if opening.type == "heading_open":
            words = "".join(token.content for token in title.children or ())
            anchor = re.sub(r"[^\w -]", "", words.lower()).replace(" ", "-")
            anchors.add(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
            seen[anchor] += 1
    return anchors


def _resolve(page: str, address: str) -> str:
    if not address:
        return page
    folder = "" if address.startswith("/") else posixpath.dirname(page)
    return posixpath.normpath(posixpath.join(folder, address.lstrip("/")))


def _folders_above(path: str) -> Iterator[str]:
    while path := posixpath.dirname(path):
        yield path
