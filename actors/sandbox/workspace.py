"""What a command in the sandbox is shown of this machine."""

import os
import tempfile
from collections.abc import Generator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from string import Template

from ...storage.files.checkout import remove
from ...storage.files.workspaces import build_folder
from ...storage.test_repository import enclosing
from ...storage.test_repository.history import GitState, History
from ..kernel.effects import Job
from ..network import hosts
from ..network.hosts import Network
from ..settings import runner_profiles
from ..settings.run import RunSettings
from . import (
    bubblewrap,
    cargo,
    dependencies,
    gateway,
    maven,
    process,
    programs,
    python,
    registries,
    view,
)
from .caches import caches_of
from .extras import Extras
from .limits import Limits, heap_sizes
from .sandboxes import KINDS, NONE, filters_hosts, require
from .view import Ports, SandboxError, View

QUIET = {
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_EDITOR": "false",
    "GIT_CONFIG_NOSYSTEM": "1",  # Git gives up where a sandbox denies it that file.
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTEST_ADDOPTS": "-o cache_dir=$TMPDIR/pytest-cache",
}


@dataclass(frozen=True)
class SandboxWorkspace:
    """A workspace as commands see it, with its dependencies and its toolchain.

    Bubblewrap puts it at the repository's own path. An editable install names that path, so it
    then finds the workspace's code.
    """

    settings: RunSettings
    folder: Path
    home: Path
    side: str = "person"  # A build cache holds what it compiled, so each side has its own.
    git: GitState | None = None  # If a command finds a git repository, the work's state in it.
    history: History | None = None  # The user's, for that repository.

    @cached_property
    def kind(self) -> str:
        return require(self.settings)

    @cached_property
    def profile(self) -> runner_profiles.RunnerProfile:
        return runner_profiles.of(self.settings.tests)

    @property
    def seen_as(self) -> Path:
        return Path(self.settings.repo) if self.kind == "bubblewrap" else self._moved

    @property
    def original_top(self) -> Path:
        """The top of the user's git repository, or else their folder."""
        repo = Path(self.settings.repo)
        return [repo, *repo.parents][len(self._prefix.parts)]

    @property
    def _moved(self) -> Path:
        """Where the workspace is while a command runs."""
        return self._top / self._prefix

    @property
    def _top(self) -> Path:
        return enclosing.top_of(self.folder, self.history)

    @property
    def _prefix(self) -> Path:
        return self.history.prefix if self.history else Path()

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
        extras, mounts = extras or Extras(), self.kind == "bubblewrap"
        installed = extras.installing or self._installed()
        lent = self._lent(extras, installed)
        made = [self.folder / name for name in lent if not os.path.lexists(self.folder / name)]
        scratch = Path("/tmp" if mounts else tempfile.mkdtemp(prefix="folkmoot-"))
        try:
            for name, target in () if mounts else lent.items():
                if self.folder / name in made:
                    self._link(name, target)
            found = [*extras.programs, *filter(None, map(programs.find, self.profile.programs))]
            tools = [tool for program in found for tool in programs.with_interpreters(program)]
            env, caches = self._env(scratch, tools, installed)
            write = [*caches, *extras.write, *filter(None, [extras.installing])]
            if not mounts:
                write.append(scratch)
            network = self._enforceable(extras.network)
            certificates = registries.certificates() if extras.network else {}
            with ExitStack() as stack:
                ports = stack.enter_context(gateway.opened(network, own_loopback=mounts))
                mount_points: list[Path] = []
                in_memory: list[Path] = []
                if self.kind != NONE:
                    seen = self._view(extras, lent, tools, installed, write, ports, certificates)
                    argv = [*KINDS[self.kind].command(seen), *argv]
                    mount_points = seen.mount_points if mounts else []
                    in_memory = KINDS[self.kind].in_memory(seen)
                env = gateway.with_proxy(env | certificates | dict(extras.env), network, ports)
                if self.git:
                    enclosed = enclosing.enclosed(
                        self.folder, self.history, self.git, lent, mount_points
                    )
                    stack.enter_context(enclosed)
                limits = Limits.of(self.settings.sandbox, [self._top, *write], in_memory)
                inherited = [] if ports.channel is None else [ports.channel]
                yield stack.enter_context(
                    process.started(argv, self._moved, env, job, limit, talks, limits, inherited)
                )
        finally:  # Mount points and links are no part of the work.
            for path in filter(self._plain_parent, filter(os.path.lexists, made)):
                if path.is_symlink() or not path.is_dir():
                    path.unlink()
                else:
                    remove(bytes(path))
            if not mounts:
                remove(bytes(scratch))

    def _enforceable(self, network: Network | None) -> Network | None:
        """With no sandbox there is nothing to enforce."""
        if network is None or self.kind == NONE:
            return None
        if not (network.unfiltered or filters_hosts(self.settings)):
            raise SandboxError(
                f"Here Landlock cannot hold a command to {hosts.described(network.hosts)}.",
                f'Install bubblewrap, or open the whole network: name "{hosts.UNFILTERED}".',
            )
        return network

    def _link(self, name: Path, target: Path) -> None:
        """Lend a folder where nothing can be mounted. One that a tool must write to is made of
        links, so that what it adds stays in the workspace."""
        place = self.folder / name
        scratch = {path.name for path in map(Path, self.profile.scratch) if path.parent == name}
        if not scratch:
            place.symlink_to(target)
            return
        place.mkdir()
        for inner in target.iterdir():
            if inner.name not in scratch:
                (place / inner.name).symlink_to(inner)

    def _view(
        self,
        extras: Extras,
        lent: dict[Path, Path],
        tools: list[Path],
        installed: Path | None,
        write: list[Path],
        ports: Ports,
        certificates: dict[str, str],
    ) -> View:
        read = [*view.system(), *self._readable(), *filter(None, [installed])]
        if self.history:
            read += [self.history.objects, self.history.checkout]
        read += [path for path in extras.read if not path.is_relative_to(self.settings.repo)]
        read += [Path(Template(path).substitute(self._homes())) for path in self.profile.read]
        if cargo.VARIABLE in self.profile.homes:
            read.append(self._cargo_home)
        read += filter(self._is_in_place, python.installation(python.interpreter(self.settings)))
        read += [part for tool in tools for part in programs.installation(tool)]
        if ports.channel is not None:
            read += bubblewrap.needed_for_ports()
        read += map(Path, certificates.values())
        places = {self.seen_as / name: path for name, path in lent.items()}
        return View(
            self._top,
            self._prefix,
            self.seen_as,
            places,
            [path for path in read if not any(map(path.is_relative_to, places))],
            [path for path in write if path.exists()],
            self.home.resolve(),
            ports,
            self._scratch(lent) if self.kind == "bubblewrap" else [],
            self._opened(lent),
        )

    def _installed(self) -> Path | None:
        if not self.settings.tests.setup:
            return None
        found = Path(
            self.settings.installed or dependencies.folder(self.settings, self.folder, self.home)
        )
        return found if found.is_dir() else None

    def _lent(self, extras: Extras, installed: Path | None) -> dict[Path, Path]:
        """What the workspace borrows, by its name there."""
        repo = Path(self.settings.repo)
        if self.folder == repo:
            return {}
        inside = (path.relative_to(repo) for path in extras.read if path.is_relative_to(repo))
        found = (name for name in self.settings.dependency_dirs if self._is_dependency(repo / name))
        lent = {Path(name): repo / name for name in (*found, *inside)}
        # While the set-up command runs there is nothing there yet, so it starts afresh.
        lent |= {Path(name): installed / name for name in self.profile.installs if installed}
        return {n: path for n, path in lent.items() if path.exists() and self._has_room(n, path)}

    def _is_dependency(self, path: Path) -> bool:
        """A repository chooses where its links point, so one is lent only if it finds its like."""
        real = Path(os.path.realpath(path))
        return (
            real.name.startswith(path.name)
            or (real / "pyvenv.cfg").is_file()
            or any(real.is_relative_to(os.path.realpath(shown)) for shown in self._readable())
        )

    def _is_in_place(self, part: Path) -> bool:
        """Likewise for the parts of a Python that is in the repository."""
        prefix, real = part.parent.resolve(), part.resolve()
        return (
            not prefix.is_relative_to(os.path.realpath(self.settings.repo))
            or real in (prefix / part.name, prefix / "lib")
            or (real.is_file() and os.access(real, os.X_OK))
        )

    def _scratch(self, lent: dict[Path, Path]) -> list[Path]:
        """A mount point has to exist, so an empty folder is made in the original."""
        names = [name for name in map(Path, self.profile.scratch) if name.parent in lent]
        for name in names:
            (lent[name.parent] / name.name).mkdir(exist_ok=True)
        return names

    def _opened(self, lent: dict[Path, Path]) -> dict[Path, Path]:
        """By its place. A package manager may have put a link on the way there."""
        opened: dict[Path, Path] = {}
        for name in map(Path, self.profile.opened):
            top, *rest = name.parts
            if original := lent.get(Path(top)):
                root, folder = original.resolve(), original.joinpath(*rest).resolve()
                if folder.is_dir() and folder.is_relative_to(root):
                    opened[self.seen_as / top / folder.relative_to(root)] = folder
        return opened

    def _has_room(self, name: Path, path: Path) -> bool:
        place = self.folder / name
        free = not os.path.lexists(place) or (
            not place.is_symlink() and place.is_dir() == path.is_dir()
        )
        return self._plain_parent(place) and free

    def _plain_parent(self, place: Path) -> bool:
        inside = self.folder.resolve() / place.parent.relative_to(self.folder)
        return place.parent.is_dir() and place.parent.resolve() == inside

    def _readable(self) -> list[Path]:
        return [Path(self.settings.repo, os.path.expanduser(p)) for p in self.settings.sandbox.read]

    @property
    def _cargo_home(self) -> Path:
        return caches_of(self.settings, self.home) / "cargo-home"

    def _homes(self) -> dict[str, str]:
        homes = self.profile.homes.items()
        return {name: os.environ.get(name) or os.path.expanduser(path) for name, path in homes}

    def _env(
        self, scratch: Path, tools: list[Path], installed: Path | None
    ) -> tuple[dict[str, str], list[Path]]:
        """The variables, and the caches that they name."""
        inherited = [Path(entry) for entry in os.environ.get("PATH", "").split(":") if entry]
        if self.kind != NONE:
            visible = [*view.SYSTEM, *self._readable()]
            inherited = [p for p in inherited if any(map(p.is_relative_to, visible))]
        path = [python.interpreter(self.settings).parent, self.seen_as / "node_modules/.bin"]
        path += [*(tool.parent for tool in tools), *inherited, "/usr/local/bin", "/usr/bin", "/bin"]
        # Found first, in case nothing installed points at the workspace.
        source = self.folder / "src"
        roots = ["src", ""] if source.is_dir() and not (source / "__init__.py").exists() else [""]
        env = {
            **QUIET,
            **heap_sizes(self.settings.sandbox),
            **self._homes(),
            "HOME": str(scratch),
            "TMPDIR": str(scratch),
            "PATH": ":".join(dict.fromkeys(map(str, path))),
            "PYTHONPATH": ":".join(str(self.seen_as / root) for root in roots),
        }
        cache = caches_of(self.settings, self.home) / self.side
        own = (
            cache
            if self.folder == Path(self.settings.repo)
            else build_folder(self.folder) / self.side
        )
        kept = {"$CACHE": cache, "$BUILD": own}
        caches = [kept[value] for value in self.profile.env.values() if value in kept]
        for folder in caches:
            folder.mkdir(parents=True, exist_ok=True)
        env |= {name: str(kept.get(value, value)) for name, value in self.profile.env.items()}
        if cargo.VARIABLE in env and self.kind != NONE:
            cargo.make_home(Path(env[cargo.VARIABLE]), self._cargo_home)
            env[cargo.VARIABLE] = str(self._cargo_home)
        if installed:
            env["DEPS"] = str(installed)
            env |= maven.variables(installed)
            env |= {k: Template(text).substitute(env) for k, text in self.profile.installed.items()}
        return env, caches
