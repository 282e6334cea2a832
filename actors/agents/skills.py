"""Skills: folders with a SKILL.md, in the Agent Skills format. A body is loaded on demand."""

import posixpath
import re
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta

from ...storage.content import trees
from ...storage.errors import Error, NotFound
from ...storage.text import clean, clip, folded, headline, path_text
from ..tools.base import Result, Tool, ToolContext

FILE = "SKILL.md"
MAX_SKILL = 200_000
MAX_HEAD = 10_000
NAME = re.compile(r"(?=.{1,64}$)[^\W_]+(-[^\W_]+)*")
SkillStatus = Literal["draft", "active", "deprecated"]
SkillKind = Literal["principle", "template", "script"]
_PARTS = re.compile(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$)(.*)", re.DOTALL)


class _Head(msgspec.Struct):
    name: str
    description: Annotated[str, Meta(pattern=r"\S", max_length=1024)]
    metadata: dict[str, Any] | Literal[""] = ""


class Skill(msgspec.Struct, frozen=True):
    name: str
    description: str
    status: SkillStatus
    kind: str
    body: str


def _split(text: str) -> tuple[dict[str, Any], str]:
    """Return the fields of a SKILL.md's YAML head, and its body."""
    import yaml  # Slow to import, and most commands do without it.

    if len(text) > MAX_SKILL:
        raise Error(f"It has more than {MAX_SKILL:,} characters.")
    parts = _PARTS.match(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
    if not parts:
        raise Error("It does not start with a head between two lines of ---.")
    head_text, body = parts.groups()
    if len(head_text) > MAX_HEAD:
        raise Error(f"Its head has more than {MAX_HEAD:,} characters.")
    try:
        # With this loader every value is text, and none is run or converted.
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(head_text)):  # pyright: ignore
            raise Error("Its head has a YAML alias.")
        head = msgspec.convert(yaml.load(head_text, yaml.BaseLoader), dict[str, Any])
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        message = f"Its head is not a YAML mapping: {headline(str(error), 200)}."
        raise Error(message, "Put a value that has a colon in quotes.") from error
    return {key.lower(): value for key, value in head.items()}, body.strip()


def parse(text: str, folder: str) -> Skill:
    """Read the SKILL.md of the folder named `folder`, or raise what is wrong with it."""
    fields, body = _split(text)
    try:
        head = msgspec.convert(fields, _Head)
    except msgspec.ValidationError as error:
        raise Error(f"{str(error).replace('`$.', '`')}.") from error
    name = folded(head.name)
    if not NAME.fullmatch(name) or name != folded(folder):
        raise Error(f"Its name must be its folder's, {folder!r}: up to 64 letters, digits and -.")
    metadata = {
        key.lower(): str(value).strip().lower() for key, value in (head.metadata or {}).items()
    }
    status = metadata.get("status", "active")
    statuses = get_args(SkillStatus)
    if status not in statuses:
        raise Error(f"Its status is {status[:40]!r}.", f"Use one of: {', '.join(statuses)}.")
    return Skill(
        name=name,
        description=clean(" ".join(head.description.split())),
        status=msgspec.convert(status, SkillStatus),
        kind=clean(metadata.get("kind", "")),
        body=body,
    )


def render(head: dict[str, Any], body: str) -> str:
    """Return the text of a SKILL.md."""
    import yaml

    fields = yaml.safe_dump(head, sort_keys=False, allow_unicode=True, width=2000)
    return f"---\n{fields}---\n\n{body}\n"


def with_status(text: str, status: SkillStatus) -> str:
    """Return the SKILL.md `text`, with its status replaced."""
    head, body = _split(text)
    metadata: dict[str, Any] = head.get("metadata") or {}
    kept = {key: value for key, value in metadata.items() if key.lower() != "status"}
    return render(head | {"metadata": kept | {"status": status}}, body)


class LoadSkill(Tool, frozen=True):
    """Read one of the skills that your task lists or, with `file`, another file of it."""

    NAME = "load_skill"
    RIGHT = "read"
    name: str
    file: str = ""

    def run(self, context: ToolContext) -> Result:
        store = context.store
        name = folded(self.name)
        skills = trees.listing(store, context.sandbox.settings.skills)
        if name.encode() not in skills:
            raise NotFound(
                f"There is no such skill. There are: {', '.join(map(path_text, skills))}."
            )
        files = trees.files(store, skills[name.encode()].ref)
        file_list = f"Its files: {headline(', '.join(map(path_text, files)), 1000)}"
        file = files.get(posixpath.normpath(self.file or FILE).encode())
        if not file or file.kind == "link" or file.size > 4 * MAX_SKILL:
            raise NotFound("That is no text file of this skill.", file_list)
        text = trees.content(store, file).decode("utf-8-sig", errors="replace")
        if not self.file:
            text = parse(text, name).body
            if len(files) > 1:
                text += f"\n\n{file_list}"
        return Result(True, clip(text, context.limit))
