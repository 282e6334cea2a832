"""The tool that runs the set-up command, and keeps what it installs for every later command."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ...storage.checkout import remove
from . import dependencies
from .base import Bench, Result, Tool
from .sandbox import for_tests


class InstallDependencies(Tool, frozen=True):
    """After you change the repository's dependencies, install them for your commands and for the
    tests. It needs the network, so it waits for a person's approval."""

    NAME = "install_dependencies"
    RIGHT = "run"

    def run(self, bench: Bench) -> Result:
        site, setup = bench.site, bench.site.setup
        (root := dependencies.folder(setup, site.folder, site.home).parent).mkdir(exist_ok=True)
        staged = Path(tempfile.mkdtemp(prefix="staged-", dir=root))
        try:
            extras = replace(for_tests(setup, bench.job), network=True, installing=staged)
            argv = ["/bin/sh", "-c", setup.tests.setup]
            done = site.run(argv, setup.tests.timeout, bench.job, extras, bench.limit)
            for name in site.stack.installs if not done.exit_code else ():
                remove(bytes(staged / name))  # A link there would lend whatever it names.
                if (made := site.folder / name).is_dir() and not made.is_symlink():
                    made.rename(staged / name)
            if not done.exit_code:
                with suppress(OSError):  # Another branch has installed the same.
                    staged.rename(dependencies.folder(setup, site.folder, site.home))
        finally:
            remove(bytes(staged))
        note = "\n[Stopped: it timed out.]" * done.timed_out
        return Result(not done.exit_code, done.output + note, done.exit_code)
