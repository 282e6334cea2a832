"""Starting a command in a workspace, inside the sandbox."""

import tempfile
from collections.abc import Generator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...storage.files.checkout import remove
from ...storage.test_repository import enclosing
from ..kernel.effects import Job
from ..network import hosts
from ..network.hosts import Network
from . import (
    borrowing,
    dependencies,
    gateway,
    process,
    programs,
    registries,
    salvage,
    variables,
    visibility,
)
from .extras import Extras
from .layout import Layout
from .limits import Limits
from .own_copies import of_node, of_python
from .own_copies.copy import OwnCopy
from .salvage import Salvage
from .sandboxes import KINDS, NONE, filters_hosts
from .view import Ports, SandboxError, View


@dataclass(frozen=True)
class SandboxWorkspace(Layout):
    """A workspace that runs commands, with its dependencies and its toolchain."""

    salvage: Salvage = field(default_factory=Salvage)

    def run(
        self,
        argv: Sequence[str],
        timeout: float,
        job: Job,
        extras: Extras | None = None,
        limit: int = process.MAX_OUTPUT,
    ) -> process.Outcome:
        with self.started(argv, job, extras, limit) as running:
            return running.finish(timeout)

    @contextmanager
    def started(
        self,
        argv: Sequence[str],
        job: Job,
        extras: Extras | None = None,
        limit: int = process.MAX_OUTPUT,
        talks: bool = False,
    ) -> Generator[process.Running]:
        """Yield the running command. Afterwards it is ended, and what was set up for it undone.

        `limit` is on its output. If it `talks`, the caller has its input and output.
        """
        extras = extras or Extras()
        with ExitStack() as stack:
            scratch = stack.enter_context(self._scratch_folder())
            installed = extras.installing or self._installed_dependencies()
            borrowed = borrowing.choose(self, extras, installed)
            copies = [] if extras.installing else self._own_copies(borrowed, installed)
            stack.enter_context(borrowing.in_workspace(self, borrowed))
            toolchain = self._toolchain(extras)
            env = variables.for_command(self, scratch, toolchain, installed, copies)
            write = self._writable(extras, scratch)

            network = self._network_to_enforce(extras.network)
            certificates = registries.certificates() if extras.network else {}
            ports = stack.enter_context(gateway.opened(network, own_loopback=self.can_mount))
            env = gateway.with_proxy(env | certificates | dict(extras.env), network, ports)

            mount_points: list[Path] = []
            in_memory: list[Path] = []
            view = None
            if self.kind != NONE:
                read = visibility.readable(self, extras, toolchain, installed, ports)
                read += map(Path, certificates.values())
                view = visibility.make_view(self, borrowed, read, write, ports, copies)
                mount_points = view.mount_points if self.can_mount else []
                in_memory = KINDS[self.kind].in_memory(view)
            limits = Limits.of(self.settings.sandbox, [self.real_top, *write], in_memory)
            if self.git:
                stack.enter_context(
                    enclosing.enclosed(self.folder, self.git, borrowed, mount_points)
                )
            if self.git and self.git.is_for_agent:
                stack.callback(self._salvage_work, view, env, job, limits)

            command = process.started(
                self._confined(argv, view),
                self.real_folder,
                env,
                job,
                limit=limit,
                talks=talks,
                limits=limits,
                inherited=[] if ports.channel is None else [ports.channel],
            )
            yield stack.enter_context(command)

    def _own_copies(self, borrowed: borrowing.Borrowed, installed: Path | None) -> list[OwnCopy]:
        if self.is_users_folder:
            return []
        found = [*of_python.find(self, borrowed, installed), *of_node.find(self, borrowed)]
        return list(dict.fromkeys(found))

    def _confined(self, argv: Sequence[str], view: View | None) -> Sequence[str]:
        return [*KINDS[self.kind].command(view), *argv] if view else argv

    def _salvage_work(
        self, view: View | None, env: dict[str, str], job: Job, limits: Limits
    ) -> None:
        """Bring back what the command left in git's folder. Git obeys that, so it is confined."""
        self.salvage.was_needed = salvage.is_needed(self.real_top) and not job.cancelled
        if not self.salvage.was_needed:
            return
        argv = self._confined(salvage.COMMAND, view and replace(view, ports=Ports()))
        with process.started(argv, self.real_top, env, job, limits=limits) as running:
            self.salvage.failed = running.finish(salvage.TIMEOUT).exit_code != 0

    @contextmanager
    def _scratch_folder(self) -> Generator[Path]:
        """Yield an empty folder, as the command sees it, for its home and its temporary files."""
        if self.can_mount:
            yield Path("/tmp")
            return
        folder = Path(tempfile.mkdtemp(prefix="folkmoot-"))
        try:
            yield folder
        finally:
            remove(bytes(folder))

    def _installed_dependencies(self) -> Path | None:
        """Return the folder that the set-up command has filled for this workspace, if any."""
        settings = self.settings
        if not settings.tests.setup:
            return None
        folder = Path(settings.installed or dependencies.folder(settings, self.folder, self.home))
        return folder if folder.is_dir() else None

    def _toolchain(self, extras: Extras) -> list[Path]:
        """Return the programs of `extras` and of the test runner, with their interpreters."""
        wanted = [*extras.programs, *filter(None, map(programs.find, self.profile.programs))]
        return [path for program in wanted for path in programs.with_interpreters(program)]

    def _writable(self, extras: Extras, scratch: Path) -> list[Path]:
        """Return the paths outside the workspace that the command may write."""
        paths = [*variables.make_caches(self), *extras.write]
        if extras.installing:
            paths.append(extras.installing)
        if not self.can_mount:
            paths.append(scratch)
        return paths

    def _network_to_enforce(self, network: Network | None) -> Network | None:
        """Return `network`, or None with no sandbox. Raise if the sandbox cannot enforce it."""
        if network is None or self.kind == NONE:
            return None
        if not (network.unfiltered or filters_hosts(self.settings)):
            raise SandboxError(
                f"Here Landlock cannot hold a command to {hosts.described(network.hosts)}.",
                f'Install bubblewrap, or open the whole network: name "{hosts.UNFILTERED}".',
            )
        return network
