"""The tool that runs the set-up command, and keeps what it installs for every later command."""

import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ...storage.checkout import remove
from ...storage.errors import Error
from ..kernel.effects import Job
from . import dependencies
from .base import Bench, Result, Tool
from .process import Outcome
from .sites import Site, for_tests


class InstallDependencies(Tool, frozen=True):
    """After you change the repository's dependencies, install them for your commands and for the
    tests. It needs the network, so it waits for a person's approval."""

    NAME = "install_dependencies"
    RIGHT = "run"

    def run(self, bench: Bench) -> Result:
        if not (command := bench.site.setup.tests.setup):
            raise Error("There is no set-up command.", "Set tests.setup in folkmoot.toml.")
        done = install(bench.site, bench.job, bench.limit)
        note = "\n[Stopped: it timed out.]" * done.timed_out
        return Result(not done.exit_code, f"$ {command}\n{done.output}{note}", done.exit_code)


def install(site: Site, job: Job, limit: int, target: Path | None = None) -> Outcome:
    """With no `target`, it is kept by the manifests as the command leaves them."""
    setup, own = site.setup, site.folder == Path(site.setup.repo)
    (root := site.home / "dependencies").mkdir(exist_ok=True)
    staged = Path(tempfile.mkdtemp(prefix="staged-", dir=root))
    try:
        extras = replace(for_tests(setup, job), network=True, installing=staged)
        done = site.run(
            ["/bin/sh", "-c", setup.tests.setup], setup.tests.timeout, job, extras, limit
        )
        if done.exit_code:
            return done
        for name in site.stack.installs:
            remove(bytes(staged / name))  # A link there would lend whatever it names.
            if (made := site.folder / name).is_dir() and not made.is_symlink():
                if own:  # A person's own folder keeps it too.
                    shutil.copytree(made, staged / name, symlinks=True)
                else:
                    made.rename(staged / name)
        kept = target or dependencies.folder(setup, site.folder, site.home)
        if own:  # A person installs again to replace what is there.
            remove(bytes(kept))
        with suppress(OSError):  # Another branch has installed the same.
            staged.rename(kept)
        return done
    finally:
        remove(bytes(staged))
