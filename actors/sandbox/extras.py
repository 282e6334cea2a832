"""What a command is given beyond its workspace and its toolchain."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...storage.errors import Error
from ..kernel.effects import Job
from ..network.hosts import Network
from ..settings.run import RunSettings
from .sandboxes import tests_network


@dataclass(frozen=True)
class Extras:
    """What a test run, a grant or an external agent adds to a plain command's view."""

    env: Mapping[str, str] = field(default_factory=dict[str, str])
    read: Sequence[Path] = ()
    write: Sequence[Path] = ()
    network: Network | None = None
    programs: Sequence[Path] = ()
    installing: Path | None = None  # Where the set-up command is to put dependencies.


def for_tests(settings: RunSettings, job: Job, *writable: Path, **variables: str) -> Extras:
    """Return what the settings give a test run, with the caller's folders and variables."""
    tests = settings.tests
    passed = {name: os.environ[name] for name in tests.pass_env if name in os.environ}
    bound = [Path(settings.repo, os.path.expanduser(path)) for path in tests.bind]
    for path in bound:
        if not path.exists():
            raise Error(f"There is no {path}.", "Check tests.bind.")
    env = {**passed, **tests.env, "FOLKMOOT_SLOT": str(job.slot), **variables}
    return Extras(env=env, read=bound, write=writable, network=tests_network(tests))
