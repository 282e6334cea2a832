"""The boundary around commands: which sandbox is in force, and what it does not cover."""

from ..settings import Isolation, Sandbox, Setup
from . import bubblewrap, landlock
from .view import SandboxError

KINDS = {"bubblewrap": bubblewrap, "landlock": landlock}
NONE = "none"


def _wanted(settings: Sandbox) -> list[str]:
    return [name for name in KINDS if settings.kind in ("auto", name)]


def unavailable(settings: Sandbox | None = None) -> str:
    """Why there is no sandbox on this machine, or nothing."""
    reasons = [KINDS[name].unavailable() for name in _wanted(settings or Sandbox())]
    return ", and ".join(reasons) if all(reasons) else ""


def require(setup: Setup) -> str:
    """The name of the one that commands run in."""
    if not setup.sandbox.enabled:
        return NONE
    if why := unavailable(setup.sandbox):
        raise SandboxError(
            f"There is no sandbox: {why}.",
            "Install bubblewrap, or pass --no-sandbox to let commands run with all your rights.",
        )
    return next(name for name in _wanted(setup.sandbox) if not KINDS[name].unavailable())


def isolation(setup: Setup) -> Isolation:
    if (name := require(setup)) == NONE:
        return Isolation(name, ("Commands have all your rights, and can read the blind tests.",))
    opened = ("Test runs have the network.",) * setup.tests.network
    return Isolation(name, (*opened, *(landlock.gaps() if name == "landlock" else bubblewrap.GAPS)))
