"""A `folkmoot.toml`, and which of its settings need a person's trust."""

import hashlib
import os
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from ...actors.models import catalog
from ...actors.plugins import loading
from ...actors.settings.run import (
    Limits,
    Meetings,
    Planning,
    Section,
    Verification,
)
from ...storage.db.database import Table
from ...storage.db.store import Store
from ...storage.errors import Error
from ...storage.files import git
from . import cards, toml
from .settings import FILE, Settings
from .settings_layer import checked_layer
from .toml import Values

TRUSTED = Table("trusted", str)  # A digest of a repository's path and settings, and who approved.
# What a repository's own file may set, since none of it reaches beyond the sandbox or redirects a
# key. Any other setting needs a person's trust.
SAFE = {
    "limits": Limits.__struct_fields__,
    "spec": Planning.__struct_fields__,
    "meetings": Meetings.__struct_fields__,
    "verify": Verification.__struct_fields__,
    "models": ("calls", "prompts", "context", "max_output", "idle_timeout", "retries", "cool_down"),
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
HOME_ONLY = ("service", "store", "tracing", "board")


@dataclass(frozen=True)
class SettingsFile:
    """A folder's `folkmoot.toml`, checked, and what in it needs a person's trust."""

    path: Path
    text: str
    values: Values
    copy: Path | None = None  # If it was read from a copy of its folder, in which it names files.

    @classmethod
    def read(cls, folder: Path) -> "SettingsFile":
        path = folder / FILE
        return cls.of(folder, toml.read_text(path) if path.exists() else "")

    @classmethod
    def of(cls, folder: Path, text: str) -> "SettingsFile":
        path = folder / FILE
        return cls(path, text, checked_layer(toml.parse(text, Settings, path), path, folder))

    @classmethod
    def of_base(cls, repo: Path, base: Path) -> "SettingsFile":
        """Return the file of `repo` as the folder `base` has it, with the files that it names.

        What git ignores is the person's own, and no part of a change. So that is taken from `repo`.
        """
        path = base / FILE
        if not path.exists():
            return cls.read(repo) if git.ignores(repo, FILE) else cls.of(repo, "")
        text = toml.read_text(path)
        try:
            file = replace(cls.of(base, text), path=repo / FILE, copy=base)
            file.digest()
        except (Error, OSError):
            return cls.of(repo, text)  # Its trust covers the files that it names there.
        return file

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
        for source in sources:
            loading.require_file(source)
        code = [file.read_bytes() for file in map(loading.file_of, sources) if file]
        content = msgspec.json.encode([str(self.path), self.text, card_files, code])
        if self.copy:  # The same content has the same trust.
            copy = msgspec.json.encode(str(self.copy)).strip(b'"')
            content = content.replace(copy, msgspec.json.encode(str(self.path.parent)).strip(b'"'))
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
