"""The boundary around commands: which sandbox is in force, and what it does not cover."""

import os

from ..network import hosts
from ..network.hosts import Network
from ..settings.run import Isolation, RunSettings, Sandbox, Tests
from . import bubblewrap, landlock
from .view import SandboxError

KINDS = {"bubblewrap": bubblewrap, "landlock": landlock}
NONE = "none"


def _candidates(settings: Sandbox) -> list[str]:
    return [name for name in KINDS if settings.kind in ("auto", name)]


def unavailable(settings: Sandbox | None = None) -> str:
    """Return why there is no sandbox on this machine, or nothing."""
    reasons = [KINDS[name].unavailable() for name in _candidates(settings or Sandbox())]
    return ", and ".join(reasons) if all(reasons) else ""


def require(settings: RunSettings) -> str:
    """Return the name of the sandbox that commands run in, or raise if there is none."""
    if not settings.sandbox.enabled:
        return NONE
    if why := unavailable(settings.sandbox):
        raise SandboxError(
            f"There is no sandbox: {why}.",
            "Install bubblewrap, or pass --no-sandbox to let commands run with all your rights.",
        )
    return next(name for name in _candidates(settings.sandbox) if not KINDS[name].unavailable())


def filters_hosts(settings: RunSettings) -> bool:
    """Whether a command can be given some hosts and not the rest."""
    name = require(settings)
    return name != NONE and KINDS[name].filters_hosts()


def tests_network(tests: Tests) -> Network | None:
    """Return what the settings let a test run reach, if anything."""
    named = hosts.parse_all(tests.hosts)
    if not tests.network:
        return Network(configured=named) if named else None
    passed = (os.environ.get(name, "") for name in tests.pass_env)
    in_variables = hosts.of_urls([*tests.env.values(), *passed])
    return Network(granted=(hosts.ANY_PUBLIC,), configured=(*named, *in_variables))


def isolation(settings: RunSettings) -> Isolation:
    """Return the sandbox in force, with what it does not cover."""
    if (name := require(settings)) == NONE:
        return Isolation(name, ("Commands have all your rights, and can read the blind tests.",))
    gaps = (
        "Commands share this machine's kernel.",
        *(landlock.gaps() if name == "landlock" else ()),
    )
    if network := tests_network(settings.tests):
        gaps = (f"Test runs can reach {hosts.described(network.hosts)}.", *gaps)
    return Isolation(name, gaps)
