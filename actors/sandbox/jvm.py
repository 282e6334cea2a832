"""What Maven and Gradle need in the sandbox: a JDK, a home, and what the user has downloaded."""

import os
from collections.abc import Mapping
from pathlib import Path

from . import gradle, maven, programs
from .caches import caches_of
from .layout import Layout

TOOLS = ("maven", "gradle")


def variables(layout: Layout, env: Mapping[str, str]) -> dict[str, str]:
    """Make the homes that the build tool is given, and return what to add to `env`."""
    added = maven.make_home(_maven_home(layout))
    # The JVM reads neither $HOME nor $TMPDIR.
    options = [f'-Djava.io.tmpdir="{env["TMPDIR"]}"', f'-Duser.home="{env["HOME"]}"']
    if layout.profile.name == "gradle":
        gradle.make_home(Path(env[gradle.VARIABLE]))
        added |= gradle.variables()
        options.append(f'-Dmaven.repo.local="{maven.local_repository()}"')  # For mavenLocal().
    added["JAVA_TOOL_OPTIONS"] = " ".join([*options, env.get("JAVA_TOOL_OPTIONS", "")]).strip()
    if jdk := _jdk():
        added["JAVA_HOME"] = str(jdk)
    return added


def readable(layout: Layout) -> list[Path]:
    """Return the paths that the build tool reads, beyond its own installation."""
    paths = [_maven_home(layout), *maven.shown().values()]
    if layout.profile.name == "gradle":
        paths += gradle.shown()
    if jdk := _jdk():
        paths.append(jdk)
    return paths


def _maven_home(layout: Layout) -> Path:
    return caches_of(layout.settings, layout.home) / "maven-home"


def _jdk() -> Path | None:
    """Return the folder of the user's JDK, as their build tool would find it."""
    java = programs.find("java")
    folders = [os.environ.get("JAVA_HOME"), java and java.resolve().parent.parent]
    candidates = (Path(folder).resolve() for folder in folders if folder)
    return next((folder for folder in candidates if (folder / "release").is_file()), None)
