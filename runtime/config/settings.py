"""Settings: flags, then variables, the repository's file, the home's file and the defaults."""

import difflib
import functools
import hashlib
import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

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
OTHER_VARIABLES = ("HOME", "URL", "TOKEN", "TASK", "SLOT", "EVENT", "PASSWORD")  # Not settings.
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
OPENS_ACCESS = (
    *("tests.env", "tests.pass_env", "tests.bind", "tests.hosts", "tests.network"),
    *("tests.registries", "sandbox.read", "approvals.unattended"),
)
HOME_ONLY = ("service", "store", "board")


class Service(Section, frozen=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8083
    runs: Annotated[int, Meta(ge=1, le=1000)] = 8
    rate: Positive = 100
    heartbeat: Seconds = 15
    turn_deadline: Seconds = 30
    grace: Seconds = 20
    metrics_token: bool = False


class StoreSettings(Section, frozen=True):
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
    store: StoreSettings = StoreSettings()  # Like `service`, read from the home's file alone.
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
        """Return these overrides on top of `earlier`. Variables count only where the files do."""
        files = earlier.files and self.files
        return Overrides(
            flags=toml.overlaid(earlier.flags, self.flags),
            variables=toml.overlaid(earlier.variables, self.variables) if files else {},
            endpoints=earlier.endpoints | self.endpoints,
            default_model=earlier.default_model or self.default_model,
            files=files,
            environment=self.environment or earlier.environment,
        )


def home() -> Path:
    """Return the data directory."""
    if path := os.environ.get("FOLKMOOT_HOME"):
        return Path(path).expanduser().resolve()
    return platformdirs.user_data_path("folkmoot").resolve()


class _Variable(NamedTuple):
    """The setting that an environment variable gives."""

    section: str  # Empty for a setting that belongs to none.
    key: str
    kind: inspect.Type


def _variables() -> dict[str, _Variable]:
    """Return every setting, by the name of its environment variable."""
    variables: dict[str, _Variable] = {}
    for name, field in toml.fields_of(Settings).items():
        if section := toml.section(field):
            for key, kind in toml.fields_of(section).items():
                variables[f"{PREFIX}{name}_{key}".upper()] = _Variable(name, key, kind)
        else:
            variables[f"{PREFIX}{name}".upper()] = _Variable("", name, field)
    return variables


def read_overrides(flags: Values, environment: Mapping[str, str]) -> Overrides:
    """Check the flags and read the variables, in the process of whoever gives the command."""
    here = Path.cwd()
    variables = _read_variables(environment, here)
    urls = {name: environment.get(f"{name.upper()}_BASE_URL") for name in catalog.HOSTED}
    return Overrides(
        flags=_checked_layer(flags, "A flag", here),
        variables=variables,
        endpoints={name: url for name, url in urls.items() if url},
        default_model=catalog.default_model(environment),
        environment=python.activated(environment),
    )


def _read_variables(environment: Mapping[str, str], folder: Path) -> Values:
    variables = _variables()
    values: Values = {}
    for name, variable in variables.items():
        if text := environment.get(name, "").strip():
            layer: Values = {variable.key: _from_text(text, variable.kind, name)}
            if variable.section:
                layer = {variable.section: layer}
            values = toml.overlaid(values, _checked_layer(layer, name, folder))
    known = [*OTHER_VARIABLES, *(name.removeprefix(PREFIX) for name in variables)]
    for name in environment:
        suffix = name.removeprefix(PREFIX)
        if not name.startswith(PREFIX) or suffix in known:
            continue
        # Other programs set such names too, so only a near miss is taken for a mistake.
        if near := difflib.get_close_matches(suffix.upper(), known, n=1, cutoff=0.8):
            raise Error(f"{name} is not a setting.", f"Did you mean {PREFIX}{near[0]}?")
    return values


def _from_text(text: str, kind: inspect.Type, variable: str) -> object:
    """Parse a variable that holds a list or a table. Any other is converted later."""
    if isinstance(kind, inspect.VarTupleType | inspect.DictType):
        if variable.endswith("HOSTS") and '"' not in text:
            return text.replace(",", " ").split()
        try:
            return msgspec.json.decode(text) if text[0] in "[{" else [text]
        except msgspec.DecodeError as error:
            raise Error(f"{variable} is not valid JSON: {error}.") from error
    return text


def _checked_layer(values: Values, source: object, folder: Path) -> Values:
    """Check one layer of settings, and return it with its files made absolute from `folder`."""
    values = toml.normalise(values, Settings, source)
    layer = toml.convert(values, Settings, source)
    try:
        _make_absolute(values, layer, folder)
        _check_patterns(layer)
    except Error as error:
        where = f"{source}: " if isinstance(source, Path) else ""
        raise Error(where + error.message, error.hint) from error
    return values


def _make_absolute(values: Values, layer: Settings, folder: Path) -> None:
    """Rewrite the files that `values` names. `layer` is the same settings, typed."""
    if layer.model:
        values["model"] = catalog.normalise(layer.model, folder)
    if layer.cards:
        values["cards"] = [cards.locate(name, folder) for name in layer.cards]
    for key in {"workers", "officers"}.intersection(values.get("board", ())):
        values["board"][key] = [cards.locate(name, folder) for name in getattr(layer.board, key)]
    for plugin, written in zip(layer.agents, values.get("agents", ()), strict=True):
        written["source"] = loading.resolve(plugin.source, folder)
        written["card"] = cards.locate(plugin.card, folder)
    for hook, written in zip(layer.hooks, values.get("hooks", ()), strict=True):
        written["call"] = hook.call and loading.resolve(hook.call, folder)
    if names := layer.suspension.knowledge:
        values["suspension"]["knowledge"] = [_knowledge_folder(name, folder) for name in names]


def _check_patterns(layer: Settings) -> None:
    """Raise if a host or a guardrail's pattern does not parse."""
    hosts.parse_all(layer.tests.hosts)
    hosts.parse_all(layer.tests.registries)
    for rule in layer.guardrails:
        for pattern in (*rule.task, *rule.commands, *rule.unless, *rule.output):
            guardrails.compiled(pattern)


def _knowledge_folder(name: str, base: Path) -> str:
    path = os.path.abspath(base / os.path.expanduser(name))
    if not os.path.isdir(path):
        raise Error(f"There is no knowledge folder {path}.")
    return path


def _merge_guardrails(layers: list[Values]) -> list[Values]:
    """Return the shipped rules, to which each layer adds, or changes what it names of them."""
    shipped = toml.read(cards.CONFIGS / "guardrails.toml", Settings)
    rules: dict[str, Values] = {}
    for layer in (shipped, *layers):
        for rule in layer.get("guardrails", ()):
            name = rule["name"].lower()
            rules[name] = rules.get(name, {}) | rule
    return list(rules.values())


@dataclass(frozen=True)
class SettingsFile:
    """A folder's `folkmoot.toml`, checked, and what in it needs a person's trust."""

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
        return cls(path, text, _checked_layer(toml.parse(text, Settings, path), path, folder))

    @property
    def layer(self) -> Settings:
        return toml.convert(self.values, Settings, self.path)

    def guarded(self) -> dict[str, object]:
        """Return the file's settings that need a person's trust, by their dotted names."""
        layer = self.layer
        guarded: dict[str, object] = {}
        for name in self.values.keys() - {"model", "cards", *HOME_ONLY}:
            setting = getattr(layer, name)
            if isinstance(setting, Section):
                keys = self.values[name].keys() - SAFE.get(name, ())
                guarded |= {f"{name}.{key}": getattr(setting, key) for key in keys}
            elif setting:
                guarded[name] = self.values[name]
        if layer.model.startswith(("local:", "replay:")):
            guarded["model"] = layer.model
        risky_cards = [
            name for name in layer.cards if os.path.isabs(name) or cards.load(name).program.command
        ]
        if risky_cards:
            guarded["cards"] = risky_cards
        return {
            name: value
            for name, value in sorted(guarded.items())
            if value not in ((), {}, STRICTEST.get(name))
        }

    def guarded_among(self, others: Values, merged: Settings) -> list[str]:
        """Describe the settings that are safe alone, but not with what the other layers open."""
        old_provider = others["model"].partition(":")[0]
        provider = merged.model.partition(":")[0]
        changes_provider = old_provider and old_provider != provider
        risks: list[str] = []
        if merged.models.base_url and changes_provider and provider in catalog.HOSTED:
            risks.append(f"model, so that the key for {provider} would go to models.base_url")
        if merged.cluster.scheduler and self.layer.tests.setup:
            risks.append("tests.setup, which the cluster runs with the registries, unasked")
        return risks

    def digest(self) -> str:
        """Return a digest of the file, and of the cards, prompts and Python files that it names."""
        layer = self.layer
        names = (*layer.cards, *(plugin.card for plugin in layer.agents))
        card_files = [cards.load(name) for name in names if os.path.isabs(name)]
        sources = [card.plugin for card in card_files]
        sources += [plugin.source for plugin in layer.agents]
        sources += [hook.call for hook in layer.hooks]
        code = [file.read_bytes() for file in map(loading.file_of, sources) if file]
        content = msgspec.json.encode([str(self.path), self.text, card_files, code])
        return hashlib.sha256(content).hexdigest()

    def approved(self, store: Store) -> bool:
        with store.read() as txn:
            return TRUSTED.get(txn, self.digest()) is not None

    def trusted(self, store: Store) -> bool:
        return not self.guarded() or self.approved(store)


def opened_by_home(home: Path) -> dict[str, object]:
    """Return the home's settings that give a repository's code something of the user's.

    A repository that was fetched from a URL, and so may be anyone's, gets these only with trust.
    """
    guarded = SettingsFile.read(home).guarded()
    return {
        name: value for name, value in guarded.items() if name in OPENS_ACCESS and value != "wait"
    }


class Loaded(NamedTuple):
    settings: Settings
    cards: dict[str, Card]  # For each role whose card the settings change.


def load(store: Store, home: Path, repo: Path, overrides: Overrides, origin: str = "") -> Loaded:
    """Merge the layers of settings for `repo`, and raise if it needs trust that it lacks.

    `origin` is the URL that it was fetched from, if any. For a repository, `agents` and `hooks`
    are its file's alone: the home's are always at work.
    """
    above = [
        _checked_layer(values, "The settings", repo)
        for values in (overrides.variables, overrides.flags)
    ]
    below: list[Values] = [{"model": overrides.default_model}]
    if overrides.files:
        below.append(SettingsFile.read(home).values)
    if overrides.files and repo != home:
        repo_file = SettingsFile.read(repo)
    else:
        repo_file = SettingsFile.of(repo, "")
    repo_layer = {k: v for k, v in repo_file.values.items() if k not in HOME_ONLY}
    layers = [*below, repo_layer, *above]
    if repo != home or not overrides.files:
        layers.append({name: repo_layer.get(name, []) for name in ("agents", "hooks")})
    values = functools.reduce(toml.overlaid, layers) | {"guardrails": _merge_guardrails(layers)}
    settings = toml.convert(values, Settings, "The settings")

    other_layers = functools.reduce(toml.overlaid, [*below, *above])
    guarded = [*repo_file.guarded(), *repo_file.guarded_among(other_layers, settings)]
    if guarded and not repo_file.approved(store):
        raise Error(
            f"{repo_file.path} sets {', '.join(guarded)}, and this content is not trusted.",
            f"Read it, then run: folkmoot trust --repo {shlex.quote(origin or str(repo))}",
        )
    opened = opened_by_home(home) if origin and overrides.files else {}
    if opened and not repo_file.approved(store):
        raise Error(
            f"{home / FILE} sets {', '.join(opened)}, and {origin} is not trusted with that.",
            f"If you trust its code, run: folkmoot trust --repo {shlex.quote(origin)}",
        )
    return Loaded(settings, _cards_by_role(layers))


def _cards_by_role(layers: list[Values]) -> dict[str, Card]:
    names = [name for layer in layers for name in layer.get("cards", ())]
    return {card.role: card for name in names for card in cards.load_for_run(name)}
