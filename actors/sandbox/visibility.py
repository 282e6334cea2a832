"""Working out a command's view: what of this machine it is shown."""

import os
from pathlib import Path
from string import Template

from . import borrowing, bubblewrap, cargo, jvm, programs, python, variables, view
from .borrowing import Borrowed
from .extras import Extras
from .layout import Layout
from .own_copies.copy import OwnCopy
from .view import Ports, View


def readable(
    layout: Layout, extras: Extras, toolchain: list[Path], installed: Path | None, ports: Ports
) -> list[Path]:
    """Return the paths outside the workspace that a command needs to read."""
    paths = [*view.system(), *layout.configured_reads]
    if installed:
        paths.append(installed)
    if layout.git:
        paths += layout.git.object_folders
    paths += [path for path in extras.read if not path.is_relative_to(layout.repo)]
    homes = variables.tool_homes(layout)
    paths += [Path(Template(path).substitute(homes)) for path in layout.profile.read]
    if cargo.VARIABLE in layout.profile.homes:
        paths.append(variables.cargo_home(layout))
    if layout.profile.name in jvm.TOOLS:
        paths += jvm.readable(layout)
    of_python = python.installation(python.interpreter(layout.settings))
    paths += [part for part in of_python if _is_part_of_python(part, layout.repo)]
    paths += [part for program in toolchain for part in programs.installation(program)]
    if ports.channel is not None:
        paths += bubblewrap.needed_for_ports()
    return paths


def make_view(
    layout: Layout,
    borrowed: Borrowed,
    read: list[Path],
    write: list[Path],
    ports: Ports,
    copies: list[OwnCopy],
) -> View:
    by_seen_path = {layout.seen_as / name: original for name, original in borrowed.items()}
    return View(
        folder=layout.real_top,
        top=layout.seen_top,
        prefix=layout.prefix,
        fixed_surroundings=bool(layout.prefix.parts and layout.git and layout.git.is_for_agent),
        workspace=layout.seen_as,
        borrowed=by_seen_path,
        readable=[path for path in read if not any(map(path.is_relative_to, by_seen_path))],
        write=[path for path in write if path.exists()],
        home=layout.home.resolve(),
        ports=ports,
        scratch=borrowing.make_scratch_folders(layout, borrowed) if layout.can_mount else [],
        opened=borrowing.opened_folders(layout, borrowed),
        covered={copy.path: copy.source for copy in copies},
    )


def _is_part_of_python(part: Path, repo: Path) -> bool:
    """A repository chooses where its links point. So a part of a Python that is in the repository
    counts only if it stays in that Python, or leads to a program."""
    prefix = part.parent.resolve()
    real = part.resolve()
    return (
        not prefix.is_relative_to(os.path.realpath(repo))
        or real in (prefix / part.name, prefix / "lib")
        or (real.is_file() and os.access(real, os.X_OK))
    )
