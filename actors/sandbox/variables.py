"""The environment variables of a command, and the caches that they name."""

import os
from pathlib import Path
from string import Template

from ...storage.files.workspaces import build_folder
from . import cargo, jvm, maven, python
from .caches import caches_of
from .layout import Layout
from .limits import heap_sizes
from .own_copies.copy import OwnCopy
from .sandboxes import NONE
from .view import SYSTEM

# These keep programs from waiting for a person, and from leaving files in the workspace.
QUIET = {
    "LANG": "C.UTF-8",
    "TERM": "dumb",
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


def for_command(
    layout: Layout,
    scratch: Path,
    toolchain: list[Path],
    installed: Path | None,
    copies: list[OwnCopy],
) -> dict[str, str]:
    """Return a plain command's variables. This makes the homes that build tools are given."""
    env = {
        **QUIET,
        **heap_sizes(layout.settings.sandbox),
        **tool_homes(layout),
        "HOME": str(scratch),
        "TMPDIR": str(scratch),
        "PATH": _search_path(layout, toolchain),
        "PYTHONPATH": _python_path(layout, copies),
    }
    caches = _caches_by_placeholder(layout)
    env |= {name: str(caches.get(value, value)) for name, value in layout.profile.env.items()}
    if cargo.VARIABLE in env and layout.kind != NONE:
        cargo.make_home(Path(env[cargo.VARIABLE]), cargo_home(layout))
        env[cargo.VARIABLE] = str(cargo_home(layout))
    if layout.profile.name in jvm.TOOLS:
        env |= jvm.variables(layout, env)
    if installed:
        env["DEPS"] = str(installed)
        env |= maven.variables(installed)
        templates = layout.profile.installed
        env |= {name: Template(text).substitute(env) for name, text in templates.items()}
    return env


def make_caches(layout: Layout) -> list[Path]:
    """Make the cache folders that the runner's variables name, and return them."""
    caches = _caches_by_placeholder(layout)
    folders = [caches[value] for value in layout.profile.env.values() if value in caches]
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
    return folders


def tool_homes(layout: Layout) -> dict[str, str]:
    """Return the variables that name the user's folders for the runner's tools."""
    homes = layout.profile.homes
    return {name: os.environ.get(name) or os.path.expanduser(path) for name, path in homes.items()}


def cargo_home(layout: Layout) -> Path:
    """Return the folder that stands in for the user's home for Cargo."""
    return caches_of(layout.settings, layout.home) / "cargo-home"


def _caches_by_placeholder(layout: Layout) -> dict[str, Path]:
    cache = caches_of(layout.settings, layout.home) / layout.side
    build = cache if layout.is_users_folder else build_folder(layout.folder) / layout.side
    return {"$CACHE": cache, "$BUILD": build}


def _search_path(layout: Layout, toolchain: list[Path]) -> str:
    inherited = [Path(entry) for entry in os.environ.get("PATH", "").split(":") if entry]
    if layout.kind != NONE:
        visible = [*SYSTEM, *layout.configured_reads]
        inherited = [folder for folder in inherited if any(map(folder.is_relative_to, visible))]
    folders = [
        python.interpreter(layout.settings).parent,
        layout.seen_as / "node_modules/.bin",
        *(program.parent for program in toolchain),
        *inherited,
        "/usr/local/bin",
        "/usr/bin",
        "/bin",
    ]
    return ":".join(dict.fromkeys(map(str, folders)))


def _python_path(layout: Layout, copies: list[OwnCopy]) -> str:
    """Put the workspace's code first, in case nothing that is installed points at it."""
    roots = [Path(), *(copy.import_root for copy in copies if copy.import_root)]
    source = layout.folder / "src"
    if source.is_dir() and not (source / "__init__.py").exists():
        roots.insert(0, Path("src"))
    return ":".join(str(layout.seen_as / root) for root in dict.fromkeys(roots))
