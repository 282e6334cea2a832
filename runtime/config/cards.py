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
SHIPPED = CONFIGS / "cards"
ANY = "any"  # The role of an external agent's card, which fits every role of a run.
GENERALIST = "generalist"
MAX_PROMPT = 30_000
A = TypeVar("A", bound=Access)


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.toml"))


@functools.cache
def shipped(name: str) -> Card:
    return _load(SHIPPED / f"{name}.toml")


def locate(name: str, folder: Path) -> str:
    """Return the card's location: the name of a shipped card, or else an absolute path."""
    if name.lower() in shipped_names():
        return name.lower()
    path = _absolute(name, folder)
    if not os.path.exists(path):
        raise Error(
            f"There is no card {name!r}.",
            f"Name a TOML file or one of: {', '.join(shipped_names())}.",
        )
    return path


def load(located: str) -> Card:
    return _load(Path(located)) if os.path.isabs(located) else shipped(located)


def load_for_board(located: str) -> Card:
    """Load a built-in worker's card. A role of a new name starts from the generalist's card."""
    card = load(located)
    if card.plugin or card.role in {*shipped_names(), PERSON, ANY} - {GENERALIST, "commander"}:
        raise Error(
            f"The card {located} cannot work for the board.",
            f'It needs role = "{GENERALIST}" or a role of a new name, and no plugin.',
        )
    return card if card.role in shipped_names() else _load(Path(located), GENERALIST)


def load_for_run(located: str) -> list[Card]:
    """Return the card or, if it is for any role, a copy for each role of a run."""
    card = load(located)
    if card.role != ANY:
        return [card]
    path = Path(located) if os.path.isabs(located) else SHIPPED / f"{located}.toml"
    values = toml.read(path, Card)
    return [_build(values | {"role": role}, f"The card {path}", path) for role in ROLES]


def programs() -> dict[str, Program]:
    """Return the shipped external agents, by their cards' names."""
    cards = {name: shipped(name) for name in shipped_names()}
    return {name: card.program for name, card in cards.items() if card.role == ANY}


def from_argument(card: str | Values) -> Card:
    """Load the card that a caller gave: a shipped card's name, a path, or the card's own keys."""
    if isinstance(card, str):
        return load(locate(card, Path("/")))
    return _build(toml.normalise(card, Card, "The card"), "The card", CONFIGS / "given.toml")


def _load(path: Path, base_role: str = "") -> Card:
    source = f"The card {path}"
    return _build(toml.parse(toml.read_text(path), Card, source), source, path, base_role)


def _build(values: Values, source: str, path: Path, base_role: str = "") -> Card:
    """Make a checked card of `values`, over the shipped card of `base_role` or of its own role.

    `source` names the card in errors. Files that it names are looked for beside `path`.
    """
    role = str(values.get("role", "")).lower()
    if not role:
        raise Error(f"{source} names no role.", 'Add one, such as role = "coder".')
    values = values | {"role": role}
    if "prompt" in values:  # A person's own prompt holds for a small model too.
        values.setdefault("short_prompt", "")
    base = SHIPPED / f"{base_role or role}.toml"
    if base.stem in shipped_names() and base != path:
        values = toml.overlaid(toml.read(base, Card), values)
    card = toml.convert(values, Card, source)
    agent = card.program.name.lower()
    agent_card = SHIPPED / f"{agent}.toml"
    if agent in shipped_names() and agent_card != path:
        shipped_program = toml.read(agent_card, Card).get("program", {})
        card = toml.convert(toml.overlaid({"program": shipped_program}, values), Card, source)
    card = _in_lower_case(card)
    _check(card, role, source)
    prompt = _prompt_text(card.prompt, path.parent)
    short_prompt = _prompt_text(card.short_prompt, path.parent)
    if max(len(prompt), len(short_prompt)) > MAX_PROMPT:
        raise Error(f"{source} has a prompt of more than {MAX_PROMPT:,} characters.")
    card = replace(card, prompt=prompt.strip(), short_prompt=short_prompt.strip())
    return _with_absolute_paths(card, path)


def _check(card: Card, role: str, source: str) -> None:
    is_external = card.program != Program() or role == ANY
    if is_external and (card.plugin or not card.program.command):
        raise Error(
            f"{source} needs no plugin, and a program.command or a program.name that is shipped.",
            f"It names {card.program.name!r}. These are: {', '.join(programs())}.",
        )
    for tool in card.tools:
        if tool not in BUILTIN_TOOLS:
            raise Error(
                f"{source} names no tool {tool!r}.", f"The tools: {', '.join(BUILTIN_TOOLS)}."
            )
    if role in HANDS_IN and HANDS_IN[role] not in card.tools:
        raise Error(f"{source} lacks {HANDS_IN[role]}, the tool with which a {role} hands in.")


def _prompt_text(prompt: str, folder: Path) -> str:
    """Return `prompt`, or the text of the file that it names: in `folder`, or else shipped."""
    is_file_name = prompt.lower().endswith(".md") and "\n" not in prompt and len(prompt) < 200
    if not is_file_name:
        return prompt
    beside = folder / prompt
    packaged = CONFIGS / "prompts" / prompt
    if os.path.exists(packaged) and not os.path.exists(beside):
        return toml.read_text(packaged)
    return toml.read_text(beside)


def _with_absolute_paths(card: Card, path: Path) -> Card:
    """Resolve the files that the card at `path` names. A nameless program is named after it."""
    folder = path.parent
    model = card.model and catalog.normalise(card.model, folder)
    plugin = card.plugin and loading.resolve(card.plugin, folder)
    program = _resolve_access(card.program, folder)
    if program.command and not program.name:
        program = replace(program, name=path.stem)
    mcp = tuple(_resolve_access(server, folder) for server in card.mcp)
    return replace(card, model=model, plugin=plugin, plugin_code="", program=program, mcp=mcp)


def _in_lower_case(card: Card) -> Card:
    """Lower the card's names. A person's keys come after the shipped ones, and so replace them."""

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
        phases={phase.lower(): name for phase, name in card.phases.items()},
    )


def _resolve_access(access: A, folder: Path) -> A:
    """Make the paths of an external agent or an MCP server absolute.

    A word of its command that starts with ./ is a file beside the card, which it may read.
    """
    beside = {
        word: _absolute(word, folder) for word in access.command if word.startswith(("./", "../"))
    }
    return replace(
        access,
        command=tuple(beside.get(word, word) for word in access.command),
        hosts=hosts.parse_all(access.hosts),
        read=(*(_absolute(name, folder) for name in access.read), *beside.values()),
        credentials=tuple(_absolute(name, folder) for name in access.credentials),
    )


def _absolute(name: str, folder: Path) -> str:
    return os.path.abspath(folder / os.path.expanduser(name))
