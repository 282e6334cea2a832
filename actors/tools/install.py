"""The tool that runs the set-up command, and keeps what it installs for every later command."""

import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ...storage.errors import Error
from ...storage.files.checkout import remove
from ..kernel.effects import Job
from ..network import hosts
from ..network.hosts import Network, Refusals
from ..sandbox import dependencies, registries
from ..sandbox.extras import for_tests
from ..sandbox.process import Outcome
from ..sandbox.workspace import SandboxWorkspace
from ..settings.run import RunSettings
from .base import Result, Tool, ToolContext


class InstallDependencies(Tool, frozen=True):
    """After you change the repository's dependencies, install them for your commands and for the
    tests. It needs the package registries, so it waits for a person's approval."""

    NAME = "install_dependencies"
    RIGHT = "run"

    def run(self, context: ToolContext) -> Result:
        if not (command := context.sandbox.settings.tests.setup):
            raise Error("There is no set-up command.", "Set tests.setup in folkmoot.toml.")
        done = install(context.sandbox, context.job, context.limit, network=context.extras.network)
        return Result.of(done, context.sandbox.settings.tests.timeout, f"$ {command}\n")


def hosts_for(settings: RunSettings) -> tuple[str, ...]:
    """Those that the user's own settings give the set-up command."""
    found = registries.of(settings, settings.tests.setup).hosts
    return tuple(dict.fromkeys((*found, *hosts.parse_all(settings.tests.registries))))


def install(
    site: SandboxWorkspace,
    job: Job,
    limit: int,
    target: Path | None = None,
    network: Network | None = None,
) -> Outcome:
    """With no `target`, it is kept by the manifests as the command leaves them. `network` is what
    a person has granted, beyond the registries."""
    settings = site.settings
    own = site.folder == Path(settings.repo)
    (root := site.home / "dependencies").mkdir(exist_ok=True)
    staged = Path(tempfile.mkdtemp(prefix="staged-", dir=root))
    refusals = Refusals()
    network = replace(network or Network(ask=refusals.note), configured=hosts_for(settings))
    try:
        extras = for_tests(settings, job)
        found = registries.of(settings, settings.tests.setup, given=extras.env)
        env = {**found.write(staged), **extras.env}
        extras = replace(extras, env=env, network=network, installing=staged)
        done = site.run(
            ["/bin/sh", "-c", settings.tests.setup], settings.tests.timeout, job, extras, limit
        )
        if done.exit_code and refusals.hosts:
            advice = f"{refusals} To allow that, add it to tests.registries."
            return replace(done, output=f"{done.output}\n[{advice}]")
        if done.exit_code:
            return done
        for name in site.profile.installs:
            remove(bytes(staged / name))  # A link there would lend whatever it names.
            if (made := site.folder / name).is_dir() and not made.is_symlink():
                if own:  # A person's own folder keeps it too.
                    shutil.copytree(made, staged / name, symlinks=True)
                else:
                    made.rename(staged / name)
        kept = target or dependencies.folder(settings, site.folder, site.home)
        if own:  # A person installs again to replace what is there.
            remove(bytes(kept))
        with suppress(OSError):  # Another branch has installed the same.
            staged.rename(kept)
        return done
    finally:
        remove(bytes(staged))
