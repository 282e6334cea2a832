"""Settings: flags, then variables, the repository's file, the home's file and the defaults."""

import difflib
import functools
import hashlib
import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
import platformdirs
from msgspec import Meta, inspect

from ...actors.cards import Card, Name
from ...actors.models import catalog
from ...actors.network import hosts
from ...actors.plugins import loading
from ...actors.safety import guardrails
from ...actors.sandbox import python
from ...actors.settings.run import (
    Approvals,
    Board,
    Cluster,
    Guardrail,
    Hook,
    Limits,
    Meetings,
    Models,
    Planning,
    Policy,
    Positive,
    Sandbox,
    Seconds,
    Section,
    Tests,
)
from ...storage.db.database import Table
from ...storage.db.store import Store
from ...storage.errors import Error
from . import cards, toml
from .toml import Values

FILE = "folkmoot.toml"
PREFIX = "FOLKMOOT_"
OWN_VARIABLES = ("HOME", "URL", "TOKEN", "TASK", "SLOT", "EVENT", "PASSWORD")
TRUSTED = Table("trusted", str)  # A digest of a repository's path and settings, and who approved.
# What a repository's own file may set, since none of it reaches beyond the sandbox or redirects a
# key. Any other setting needs a person's trust.
SAFE = {
    "limits": Limits.__struct_fields__,
    "spec": Planning.__struct_fields__,
    "meetings": Meetings.__struct_fields__,
    "models": ("calls", "context", "max_output", "idle_timeout", "retries", "cool_down"),
    "tests": (
        *("runner", "command", "report", "files", "folder", "canary", "manifests", "setup"),
        *("invocation", "support", "lint"),
        *("baseline", "timeout", "verify", "parallel", "hold_out", "faults", "fault_seconds"),
    ),
    "suspension": ("technical", "cognitive", "tries"),
    "approvals": ("timeout",),
}
# Nor do these values need it, or an empty list. Another default could undo the home's choice.
STRICTEST = {"sandbox.enabled": True, "tests.network": False, "approvals.unattended": "deny"}
# In the home's file, these give a repository's code something of the user's.
OPENING = (
    *("tests.env", "tests.pass_env", "tests.bind", "tests.hosts", "tests.network"),
    *("tests.registries", "sandbox.read", "approvals.unattended"),
)
HOMES_ALONE = ("service", "store", "board")


class Service(Section, frozen=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8083
    runs: Annotated[int, Meta(ge=1, le=1000)] = 8
    rate: Positive = 100
    heartbeat: Seconds = 15
    turn_deadline: Seconds = 30
    grace: Seconds = 20
    metrics_token: bool = False


class Keeping(Section, frozen=True):
    quota_gb: Annotated[float, Meta(gt=0, le=250)] = 50
    keep_days: Annotated[float, Meta(ge=1, le=100_000)] = 90


class Plugin(Section, frozen=True):
    id: Name
    source: str
    card: str = "plugin"


class Settings(Section, frozen=True):
    model: str = ""
    cards: tuple[str, ...] = ()
    allowed_hosts: tuple[str, ...] = ()
    agents: tuple[Plugin, ...] = ()
    hooks: tuple[Hook, ...] = ()
    service: Service = Service()
    store: Keeping = Keeping()  # Like `service`, read from the home's file alone.
    board: Board = Board()
    models: Models = Models()
    limits: Limits = Limits()
    tests: Tests = Tests()
    sandbox: Sandbox = Sandbox()
    cluster: Cluster = Cluster()
    spec: Planning = Planning()
    meetings: Meetings = Meetings()
    suspension: Policy = Policy()
    approvals: Approvals = Approvals()
    guardrails: tuple[Guardrail, ...] = ()


class Overrides(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What the person who gives a command chose. The files are read where it is carried out."""

    flags: Values = {}
    variables: Values = {}
    endpoints: dict[str, str] = {}
    default_model: str = ""
    files: bool = True  # Whether the settings files count.
    environment: str = ""  # The Python environment that is active in their shell.

    def over(self, earlier: "Overrides") -> "Overrides":
        return Overrides(
            toml.overlaid(earlier.flags, self.flags),
            toml.overlaid(earlier.variables, self.variables)
            if earlier.files and self.files
            else {},
            earlier.endpoints | self.endpoints,
            earlier.default_model or self.default_model,
            earlier.files and self.files,
            self.environment or earlier.environment,
        )


def home() -> Path:
    named = os.environ.get("FOLKMOOT_HOME")
    return (
        Path(named).expanduser() if named else platformdirs.user_data_path("folkmoot")
    ).resolve()


def read_overrides(flags: Values, environment: Mapping[str, str]) -> Overrides:
    """In the process of the person who gives the command."""
    here = Path.cwd()
    variables: Values = {}
    known = [*OWN_VARIABLES]
    for name, field in toml.fields_of(Settings).items():
        inner = toml.section(field)
        for key, kind in toml.fields_of(inner).items() if inner else [("", field)]:
            variable = "_".join(filter(None, ("folkmoot", name, key))).upper()
            known.append(variable.removeprefix(PREFIX))
            if text := environment.get(variable, "").strip():
                value = _from_text(text, kind, variable)
                one = {name: {key: value} if key else value}
                variables = toml.overlaid(variables, _checked(one, variable, here))
    for given in (name.removeprefix(PREFIX) for name in environment if name.startswith(PREFIX)):
        # Other programs set such names too, so only a near miss is taken for a mistake.
        if given not in known and (near := difflib.get_close_matches(given.upper(), known, 1, 0.8)):
            raise Error(f"{PREFIX}{given} is not a setting.", f"Did you mean {PREFIX}{near[0]}?")
    urls = {name: environment.get(f"{name.upper()}_BASE_URL") for name in catalog.HOSTED}
    endpoints = {name: url for name, url in urls.items() if url}
    flags = _checked(flags, "A flag", here)
    model = catalog.default_model(environment)
    return Overrides(flags, variables, endpoints, model, environment=python.activated(environment))


def _from_text(text: str, kind: inspect.Type, variable: str) -> object:
    if isinstance(kind, inspect.VarTupleType | inspect.DictType):
        if variable.endswith("HOSTS") and '"' not in text:
            return text.replace(",", " ").split()
        try:
            return msgspec.json.decode(text) if text[0] in "[{" else [text]
        except msgspec.DecodeError as error:
            raise Error(f"{variable} is not valid JSON: {error}.") from error
    return text


def _checked(values: Values, source: object, folder: Path) -> Values:
    """One layer, with the files that it names made absolute from `folder`."""
    values = toml.normalise(values, Settings, source)
    layer = toml.convert(values, Settings, source)
    try:
        if layer.model:
            values["model"] = catalog.normalise(layer.model, folder)
        if layer.cards:
            values["cards"] = [cards.locate(name, folder) for name in layer.cards]
        for key in {"workers", "officers"}.intersection(values.get("board", ())):
            values["board"][key] = [cards.locate(n, folder) for n in getattr(layer.board, key)]
        for plugin, written in zip(layer.agents, values.get("agents", ()), strict=True):
            written["source"] = loading.resolve(plugin.source, folder)
            written["card"] = cards.locate(plugin.card, folder)
        for hook, written in zip(layer.hooks, values.get("hooks", ()), strict=True):
            written["call"] = hook.call and loading.resolve(hook.call, folder)
        if named := layer.suspension.knowledge:
            values["suspension"]["knowledge"] = [_folder(name, folder) for name in named]
        hosts.parse_all(layer.tests.hosts)
        hosts.parse_all(layer.tests.registries)
        for rule in layer.guardrails:
            for pattern in (*rule.task, *rule.commands, *rule.unless, *rule.output):
                guardrails.compiled(pattern)
    except Error as error:
        where = f"{source}: " if isinstance(source, Path) else ""
        raise Error(where + error.message, error.hint) from error
    return values


def _folder(name: str, base: Path) -> str:
    if not os.path.isdir(path := os.path.abspath(base / os.path.expanduser(name))):
        raise Error(f"There is no knowledge folder {path}.")
    return path


def _guardrails(layers: list[Values]) -> list[Values]:
    """Each layer adds rules, and changes what it names of those below."""
    shipped = cards.CONFIGS / "guardrails.toml"
    rules: dict[str, Values] = {}
    for layer in (toml.parse(toml.read_text(shipped), Settings, shipped), *layers):
        for rule in layer.get("guardrails", ()):
            rules[name] = rules.get(name := rule["name"].lower(), {}) | rule
    return list(rules.values())


@dataclass(frozen=True)
class SettingsFile:
    path: Path
    text: str
    values: Values

    @classmethod
    def read(cls, folder: Path) -> "SettingsFile":
        path = folder / FILE
        return cls.of(folder, toml.read_text(path) if path.exists() else "")

    @classmethod
    def of(cls, folder: Path, text: str) -> "SettingsFile":
        path = folder / FILE
        return cls(path, text, _checked(toml.parse(text, Settings, path), path, folder))

    @property
    def layer(self) -> Settings:
        return toml.convert(self.values, Settings, self.path)

    def guarded(self) -> dict[str, object]:
        """Its settings that need a person's trust."""
        layer, found = self.layer, dict[str, object]()
        for name in self.values.keys() - {"model", "cards", *HOMES_ALONE}:
            if isinstance(section := getattr(layer, name), Section):
                keys = self.values[name].keys() - SAFE.get(name, ())
                found |= {f"{name}.{key}": getattr(section, key) for key in keys}
            elif section:
                found[name] = self.values[name]
        if layer.model.startswith(("local:", "replay:")):
            found["model"] = layer.model
        if own := [n for n in layer.cards if os.path.isabs(n) or cards.load(n).program.command]:
            found["cards"] = own
        return {k: v for k, v in sorted(found.items()) if v not in ((), {}, STRICTEST.get(k))}

    def guarded_among(self, others: Values, merged: Settings) -> list[str]:
        """Those that are safe alone, but not with what the `others`, its fellow layers, open."""
        was, now = (model.partition(":")[0] for model in (others["model"], merged.model))
        found: list[str] = []
        if merged.models.base_url and was and was != now and now in catalog.HOSTED:
            found.append(f"model, so that the key for {now} would go to models.base_url")
        if merged.cluster.scheduler and self.layer.tests.setup:
            found.append("tests.setup, which the cluster runs with the registries, unasked")
        return found

    def digest(self) -> str:
        """It covers the cards, prompts and Python files that the file names."""
        layer = self.layer
        names = (*layer.cards, *(plugin.card for plugin in layer.agents))
        named = [cards.load(name) for name in names if os.path.isabs(name)]
        sources = [card.plugin for card in named] + [plugin.source for plugin in layer.agents]
        sources += [hook.call for hook in layer.hooks]
        code = [file.read_bytes() for source in sources if (file := loading.file_of(source))]
        content = msgspec.json.encode([str(self.path), self.text, named, code])
        return hashlib.sha256(content).hexdigest()

    def approved(self, store: Store) -> bool:
        with store.read() as txn:
            return TRUSTED.get(txn, self.digest()) is not None

    def trusted(self, store: Store) -> bool:
        return not self.guarded() or self.approved(store)


def opened_by_home(home: Path) -> dict[str, object]:
    """A repository that was fetched from a URL, and so may be anyone's, gets these with trust."""
    guarded = SettingsFile.read(home).guarded()
    return {name: value for name, value in guarded.items() if name in OPENING and value != "wait"}


def load(
    store: Store, home: Path, repo: Path, choices: Overrides, origin: str = ""
) -> tuple[Settings, dict[str, Card]]:
    """The settings, and the card of each role that they change.

    For a repository, `agents` and `hooks` are its file's alone: the home's are always at work.
    """
    given = [
        _checked(values, "The settings", repo) for values in (choices.variables, choices.flags)
    ]
    below: list[Values] = [{"model": choices.default_model}]
    below += [SettingsFile.read(home).values] if choices.files else []
    own = SettingsFile.read(repo) if choices.files and repo != home else SettingsFile.of(repo, "")
    kept = {name: value for name, value in own.values.items() if name not in HOMES_ALONE}
    layers = [*below, kept, *given]
    if repo != home or not choices.files:
        layers.append({name: kept.get(name, []) for name in ("agents", "hooks")})
    merged = functools.reduce(toml.overlaid, layers) | {"guardrails": _guardrails(layers)}
    found = toml.convert(merged, Settings, "The settings")
    others = functools.reduce(toml.overlaid, [*below, *given])
    if (guarded := [*own.guarded(), *own.guarded_among(others, found)]) and not own.approved(store):
        raise Error(
            f"{own.path} sets {', '.join(guarded)}, and this content is not trusted.",
            f"Read it, then run: folkmoot trust --repo {shlex.quote(origin or str(repo))}",
        )
    if origin and choices.files and (opened := opened_by_home(home)) and not own.approved(store):
        raise Error(
            f"{home / FILE} sets {', '.join(opened)}, and {origin} is not trusted with that.",
            f"If you trust its code, run: folkmoot trust --repo {shlex.quote(origin)}",
        )
    chosen = [c for layer in layers for name in layer.get("cards", ()) for c in cards.cast(name)]
    return found, {card.role: card for card in chosen}
