"""The tool that runs the set-up command, and keeps what it installs for every later command."""

import shutil
import tempfile
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ...storage.db.store import Store
from ...storage.errors import Error
from ...storage.files.checkout import remove
from ...storage.files.workspaces import Workspaces
from ..kernel.effects import Job
from ..network import hosts
from ..network.hosts import Network, Refusals
from ..sandbox import dependencies, registries
from ..sandbox.extras import for_tests
from ..sandbox.process import Outcome
from ..sandbox.workspace import SandboxWorkspace
from ..settings.run import RunSettings
from .base import Result, Tool, ToolContext

_installing = threading.Lock()


class InstallDependencies(Tool, frozen=True):
    """After you change the repository's dependencies, install them for your commands and for the
    tests. It needs the package registries, so it waits for a person's approval."""

    NAME = "install_dependencies"
    RIGHT = "run"

    def run(self, context: ToolContext) -> Result:
        tests = context.sandbox.settings.tests
        if not tests.setup:
            raise Error("There is no set-up command.", "Set tests.setup in folkmoot.toml.")
        network = context.extras.network
        outcome = install(context.sandbox, context.job, context.limit, network=network)
        return Result.of(outcome, tests.timeout, heading=f"$ {tests.setup}\n")


def hosts_for(settings: RunSettings) -> tuple[str, ...]:
    """Return the hosts that the user's own settings give the set-up command."""
    of_tools = registries.of(settings, settings.tests.setup).hosts
    return tuple(dict.fromkeys((*of_tools, *hosts.parse_all(settings.tests.registries))))


def install(
    sandbox: SandboxWorkspace,
    job: Job,
    limit: int,
    target: Path | None = None,
    network: Network | None = None,
) -> Outcome:
    """Run the set-up command, and keep what it installs in `target`.

    With no `target`, the folder is named after the manifests as the command leaves them. `network`
    is what a person has granted, beyond the registries.
    """
    settings = sandbox.settings
    root = sandbox.home / "dependencies"
    root.mkdir(exist_ok=True)
    staged = Path(tempfile.mkdtemp(prefix="staged-", dir=root))
    refusals = Refusals()
    network = replace(network or Network(ask=refusals.note), configured=hosts_for(settings))
    try:
        extras = for_tests(settings, job)
        users_registries = registries.of(settings, settings.tests.setup, passed=extras.env)
        env = {**users_registries.write(staged), **extras.env}
        extras = replace(extras, env=env, network=network, installing=staged)
        argv = ["/bin/sh", "-c", settings.tests.setup]
        outcome = sandbox.run(argv, settings.tests.timeout, job, extras, limit)
        if not outcome.exit_code:
            _keep(sandbox, staged, target)
        elif refusals.hosts:
            advice = f"{refusals} To allow that, add it to tests.registries."
            return replace(outcome, output=f"{outcome.output}\n[{advice}]")
        return outcome
    finally:
        remove(bytes(staged))


def once(
    store: Store, workspaces: Workspaces, home: Path, settings: RunSettings, tree: str, job: Job
) -> Path:
    """Return the folder of the tree's dependencies, running the set-up command if there is none."""
    target = dependencies.of_tree(store, settings, tree, home)
    with _installing:
        if target.is_dir():
            return target
        with workspaces.lease(tree) as workspace:
            sandbox = SandboxWorkspace(settings, workspace.path, home, "tests")
            outcome = install(sandbox, job, limit=2000, target=target)
            if outcome.exit_code:
                raise Error(f"`{settings.tests.setup}` failed: {outcome.output.strip()}")
    return target


def _keep(sandbox: SandboxWorkspace, staged: Path, target: Path | None) -> None:
    """Gather in `staged` what was installed in the workspace, and give that its lasting name."""
    for name in sandbox.profile.installs:
        remove(bytes(staged / name))  # A link there would lend whatever it names.
        installed = sandbox.folder / name
        if not installed.is_dir() or installed.is_symlink():
            continue
        if sandbox.is_users_folder:  # That keeps it too.
            shutil.copytree(installed, staged / name, symlinks=True)
        else:
            installed.rename(staged / name)
    target = target or dependencies.folder(sandbox.settings, sandbox.folder, sandbox.home)
    if sandbox.is_users_folder:  # A person installs again to replace what is there.
        remove(bytes(target))
    with suppress(OSError):  # Another branch has installed the same.
        staged.rename(target)
