"""Text that is safe to store and small enough to pass on."""

import re
import unicodedata

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# What a forge would turn into a mention, a reference, a link or an emoji.
_LINKED = re.compile(r"[@#!~%$&](?=[\w\"/.+-])|:(?=//|[\w+-]+:)|\bwww(?=\.)|\bGH(?=-\d)", re.I)


def clean(text: str) -> str:
    """Return `text` with lone surrogates, which no encoder accepts, written as escapes."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def visible(text: str) -> str:
    """Escape control characters, and the characters that reorder what a reader sees."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], clean(text).replace("\r\n", "\n"))


def without_ci_commands(text: str) -> str:
    """Put a backslash into whatever a CI runner would obey in a job's log, such as `::error::`."""
    text = re.sub(r"^([^\S\n]*)::", r"\1\\::", text, flags=re.MULTILINE)
    return re.sub(r"(##(?:vso|teamcity)?)\[", r"\1\\[", text)


def unlinked(text: str) -> str:
    """Put an invisible word joiner into each mention, reference and address, which breaks it."""
    return _LINKED.sub("\\g<0>\N{WORD JOINER}", text)


def path_text(path: bytes) -> str:
    """A file name as text, whatever its encoding."""
    return path.decode(errors="backslashreplace")


def folded(name: str) -> str:
    """Return one spelling of `name`, whatever its case and however its accents are composed."""
    return unicodedata.normalize("NFC", name.strip().lower())


def clip(text: str, limit: int) -> str:
    """The head and tail of `text`, with a count of what was cut between them."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half} characters cut ...]\n{text[-half:]}"


def headline(text: str, limit: int = 120) -> str:
    """The start of `text` on one line."""
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def beginning(text: str, limit: int) -> str:
    """The start of `text` with its line breaks, which Markdown needs."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def counted(number: int, noun: str, plural: str = "") -> str:
    """Return the number with its noun, as in "1 task" or "2,000 tasks"."""
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}"


def title_of(text: str) -> str:
    """Return the first line of `text`, shortened and without the marks of a heading."""
    return headline(text.strip().lstrip("# ").partition("\n")[0], 72)


def without_passwords(text: str) -> str:
    """Return `text` without the user name and the password of any URL in it."""
    return re.sub(r"(?<=://)[^/\n]*@", "", text)
