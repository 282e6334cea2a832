"""Loading role cards. A person's card changes only what it names of its role's shipped card."""

import functools
import os
from importlib import resources
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from ...actors.agents.control_tools.reports import HANDS_IN
from ...actors.agents.model_call import BUILTIN_TOOLS
from ...actors.cards import Access, Card, Program
from ...actors.kernel.records import PERSON
from ...actors.models import catalog
from ...actors.network import hosts
from ...actors.plugins import loading
from ...actors.runs.records import ROLES
from ...storage.errors import Error
from . import toml
from .toml import Values

CONFIGS = Path(str(resources.files("folkmoot.configs") / "cards")).parent
ANY, GENERALIST = "any", "generalist"
MAX_PROMPT = 30_000
A = TypeVar("A", bound=Access)


def shipped_names() -> list[str]:
    return sorted(path.stem for path in (CONFIGS / "cards").glob("*.toml"))


@functools.cache
def shipped(name: str) -> Card:
    return _load(CONFIGS / "cards" / f"{name}.toml")


def locate(name: str, folder: Path) -> str:
    """The name of a shipped card, or else an absolute path."""
    if name.lower() in shipped_names():
        return name.lower()
    path = Path(os.path.abspath(folder / os.path.expanduser(name)))
    if not os.path.exists(path):
        raise Error(
            f"There is no card {name!r}.",
            f"Name a TOML file or one of: {', '.join(shipped_names())}.",
        )
    return str(path)


def load(located: str) -> Card:
    return _load(Path(located)) if os.path.isabs(located) else shipped(located)


def load_for_board(located: str) -> Card:
    """A role of a new name starts from the generalist's card."""
    card = load(located)
    if card.plugin or card.role in {*shipped_names(), PERSON, ANY} - {GENERALIST, "commander"}:
        raise Error(
            f"The card {located} cannot work for the board.",
            f'It needs role = "{GENERALIST}" or a role of a new name, and no plugin.',
        )
    return card if card.role in shipped_names() else _load(Path(located), GENERALIST)


def cast(located: str) -> list[Card]:
    """The card or, if it is for any role, one for each role of a run."""
    path = Path(located) if os.path.isabs(located) else CONFIGS / "cards" / f"{located}.toml"
    if (card := load(located)).role != ANY:
        return [card]
    values = toml.parse(toml.read_text(path), Card, path)
    return [_card(values | {"role": role}, f"The card {path}", path) for role in ROLES]


def programs() -> dict[str, Program]:
    """The shipped ones, by their cards' names."""
    return {name: card.program for name in shipped_names() if (card := shipped(name)).role == ANY}


def _load(path: Path, like: str = "") -> Card:
    source = f"The card {path}"
    return _card(toml.parse(toml.read_text(path), Card, source), source, path, like)


def from_argument(card: str | Values) -> Card:
    """A shipped card's name, a path, or the card's own keys."""
    if isinstance(card, str):
        return load(locate(card, Path("/")))
    return _card(toml.normalise(card, Card, "The card"), "The card", CONFIGS / "given.toml")


def _card(values: Values, source: str, path: Path, like: str = "") -> Card:
    role = values["role"] = str(values.get("role", "")).lower()
    if not role:
        raise Error(f"{source} names no role.", 'Add one, such as role = "coder".')
    base = CONFIGS / "cards" / f"{like or role}.toml"
    if base.stem in shipped_names() and base != path:
        values = toml.overlaid(toml.parse(toml.read_text(base), Card, base), values)
    card = toml.convert(values, Card, source)
    if (agent := card.program.name.lower()) in shipped_names() and agent != path.stem * (
        path.parent == base.parent
    ):
        theirs = toml.parse(toml.read_text(known := base.with_stem(agent)), Card, known)
        card = toml.convert(
            toml.overlaid({"program": theirs.get("program", {})}, values), Card, source
        )
    card = _in_lower_case(card)
    if (card.program != Program() or role == ANY) and not (
        card.program.command and not card.plugin
    ):
        raise Error(
            f"{source} needs no plugin, and a program.command or a program.name that is shipped.",
            f"It names {card.program.name!r}. These are: {', '.join(programs())}.",
        )
    if unknown := [tool for tool in card.tools if tool not in BUILTIN_TOOLS]:
        raise Error(
            f"{source} names no tool {unknown[0]!r}.", f"The tools: {', '.join(BUILTIN_TOOLS)}."
        )
    if role in HANDS_IN and HANDS_IN[role] not in card.tools:
        raise Error(f"{source} lacks {HANDS_IN[role]}, the tool with which a {role} hands in.")
    prompt = card.prompt
    if prompt.lower().endswith(".md") and "\n" not in prompt and len(prompt) < 200:
        beside = path.parent / prompt
        packaged = CONFIGS / "prompts" / prompt
        prompt = toml.read_text(
            packaged if os.path.exists(packaged) and not os.path.exists(beside) else beside
        )
    if len(prompt) > MAX_PROMPT:
        raise Error(f"{source} has a prompt of more than {MAX_PROMPT:,} characters.")
    model = card.model and catalog.normalise(card.model, path.parent)
    plugin = card.plugin and loading.resolve(card.plugin, path.parent)
    program = _located(card.program, path.parent)
    program = replace(program, name=program.name or path.stem * bool(program.command))
    mcp = tuple(_located(server, path.parent) for server in card.mcp)
    return replace(
        card, prompt=prompt.strip(), model=model, plugin=plugin, program=program, mcp=mcp
    )


def _in_lower_case(card: Card) -> Card:
    """A person's keys come after the shipped card's, and so take their place."""

    def words(written: tuple[str, ...]) -> tuple[str, ...]:
        parts = (word.strip().partition(":") for word in written)  # After a colon comes a path.
        return tuple(word.lower() + colon + path for word, colon, path in parts)

    return replace(
        card,
        tools=words(card.tools),
        reads=words(card.reads),
        capabilities=words(card.capabilities),
        handles=words(card.handles),
        sends={role.lower(): words(topics) for role, topics in card.sends.items()},
        phases={moment.lower(): name for moment, name in card.phases.items()},
    )


def _located(access: A, folder: Path) -> A:
    """A word of its command that starts with ./ is a file beside the card, which it may read."""

    def whole(name: str) -> str:
        return os.path.abspath(folder / os.path.expanduser(name))

    beside = {word: whole(word) for word in access.command if word.startswith(("./", "../"))}
    return replace(
        access,
        command=tuple(beside.get(word, word) for word in access.command),
        hosts=hosts.parse_all(access.hosts),
        read=(*map(whole, access.read), *beside.values()),
        credentials=tuple(map(whole, access.credentials)),
    )
