"""The settings, with their defaults. `merging.py` works out those that are in force."""

import os
from pathlib import Path
from typing import Annotated

import msgspec
import platformdirs
from msgspec import Meta

from ...actors.cards import Name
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
    Verification,
)
from . import toml
from .toml import Values

FILE = "folkmoot.toml"


class Service(Section, frozen=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8083
    runs: Annotated[int, Meta(ge=1, le=1000)] = 8
    rate: Positive = 100
    heartbeat: Seconds = 15
    turn_deadline: Seconds = 30
    plugin_memory_mib: Annotated[int, Meta(ge=0, le=1 << 30)] = 0
    grace: Seconds = 20
    metrics_token: bool = False


class StoreSettings(Section, frozen=True):
    quota_gb: Annotated[float, Meta(gt=0, le=250)] = 50
    keep_days: Annotated[float, Meta(ge=1, le=100_000)] = 90
    verification_days: Annotated[float, Meta(ge=0, le=100_000)] = 7


class Tracing(Section, frozen=True):
    enabled: bool = False
    content: bool = False  # Whether spans hold prompts, replies and outputs.
    exit_wait: Seconds = 2  # For the collector to take the last spans.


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
    tracing: Tracing = Tracing()  # Likewise.
    board: Board = Board()
    models: Models = Models()
    limits: Limits = Limits()
    tests: Tests = Tests()
    sandbox: Sandbox = Sandbox()
    cluster: Cluster = Cluster()
    spec: Planning = Planning()
    meetings: Meetings = Meetings()
    verify: Verification = Verification()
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
