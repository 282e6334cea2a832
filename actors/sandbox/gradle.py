"""A home for Gradle with the user's dependencies and distributions, and none of their secrets.

Gradle must write in its home, so a command gets one of its own. The user's `gradle.properties` and
init scripts may hold passwords, and are not shown.
"""

import os
import threading
from pathlib import Path

from ...storage.files.checkout import remove

VARIABLE = "GRADLE_USER_HOME"
_DEPENDENCIES = "caches/modules-2"
_DISTRIBUTIONS = "wrapper/dists"
_JDKS = "jdks"
# Gradle runs these at its start, so no command may leave one for the next.
_MADE_ANEW = ("init.d", "init.gradle", "init.gradle.kts", "gradle.properties", "wrapper")
_writing = threading.Lock()


def users_home() -> Path:
    return Path(os.environ.get(VARIABLE) or Path.home() / ".gradle")


def shown() -> list[Path]:
    """Return what a command may read of the user's home for Gradle."""
    return [users_home() / name for name in (_DEPENDENCIES, _DISTRIBUTIONS, _JDKS)]


def variables() -> dict[str, str]:
    """Return what makes Gradle, from 6.2 on, read the user's dependencies where they are."""
    dependencies = users_home() / _DEPENDENCIES
    return {"GRADLE_RO_DEP_CACHE": str(dependencies.parent)} if dependencies.is_dir() else {}


def make_home(folder: Path) -> None:
    """Make `folder` stand in for the user's home for Gradle."""
    with _writing:
        _fill(folder)


def _fill(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in _MADE_ANEW:
        remove(bytes(folder / name))
    jdks = sorted(path.parent for path in (users_home() / _JDKS).glob("*/release"))
    properties = {
        "org.gradle.daemon": "false",
        "org.gradle.vfs.watch": "false",
        "org.gradle.java.installations.paths": ",".join(map(str, jdks)),
        "kotlin.compiler.execution.strategy": "in-process",
    }
    with (folder / "gradle.properties").open("x", encoding="utf-8") as file:
        file.writelines(f"{key}={value}\n" for key, value in properties.items())
    # The wrapper writes a lock beside each distribution, so only the distribution is linked.
    for mark in (users_home() / _DISTRIBUTIONS).glob("*/*/*.ok"):
        distribution = folder / mark.parent.relative_to(users_home())
        distribution.mkdir(parents=True, exist_ok=True)
        for entry in mark.parent.iterdir():
            if entry.suffix != ".lck":
                (distribution / entry.name).symlink_to(entry)
