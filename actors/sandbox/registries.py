"""The package registries that the user's own tools are set up for.

A command has a home of its own, so it is told of them by variables and small files. Passwords and
tokens are left out: those reach a command only through `tests.env` and `tests.pass_env`. A
repository's own files are not read, since a stranger may have written them.
"""

import configparser
import os
import re
import shutil
import tomllib
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import tomlkit
import yaml

from ...storage.errors import Error
from ...storage.text import without_passwords
from ..network import hosts
from ..settings import runner_profiles
from ..settings.run import RunSettings
from . import cargo, default_registries, maven

Variables = Mapping[str, str]
YARNRC = ".yarnrc.yml"
_YARN_SIGN_IN = ("npmAuthToken", "npmAuthIdent")
# To a variable, in the files of npm and Yarn. Yarn allows a fallback: ${NAME:-fallback}.
_REFERENCE = re.compile(r"\$\{(\w+)(?::?-([^}]*))?\}")
_CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO", "GIT_SSL_CAINFO"),
)


@dataclass
class Registries:
    """The registries for one command, which each tool's reader adds to."""

    passed: Collection[str] = ()  # The names of the user's variables that the command gets.
    urls: list[str] = field(default_factory=list[str])  # Texts that hold URLs.
    env: dict[str, str] = field(default_factory=dict[str, str])
    files: dict[str, str] = field(default_factory=dict[str, str])  # What no variable can say.
    unreadable: str = ""  # Why the settings of a tool that the command names could not be read.

    @property
    def hosts(self) -> tuple[str, ...]:
        plain = (without_passwords(text).replace("sparse+", "") for text in self.urls)
        return hosts.of_urls(plain)

    def write(self, folder: Path) -> dict[str, str]:
        """Put its files in a folder that the command can write. Returns the command's variables.

        Cargo finds its file only in the set-up command's $DEPS, which is its home.
        """
        if self.unreadable:  # Its tool would turn to the public registry, in place of a mirror.
            raise Error(f"Not run: {self.unreadable}", "The user has to fix those settings.")
        for name, text in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(without_passwords(text), "utf-8", errors="replace")
        env = self.env | maven.variables(folder)
        if "npmrc" in self.files:
            env["npm_config_userconfig"] = str(folder / "npmrc")
        if YARNRC in self.files:  # No variable can name this file.
            env["HOME"] = str(folder)
        return env

    def use(self, variable: str, value: str, default: Callable[[], Sequence[str]] = tuple) -> None:
        """Set `variable` to the URLs that the user chose. With none, the tool has its `default`."""
        if value:
            self.env[variable] = without_passwords(value)
            self.urls.append(self.env[variable])
        else:
            self.urls += default()


Reader = Callable[[Registries, Variables], None]  # Adds those of one tool.


def of(settings: RunSettings, line: str, passed: Collection[str] = ()) -> Registries:
    """Return the registries of the tools in `line`, or else of the repository's language, or else
    of all tools."""
    registries = Registries(passed)
    named = _readers(line)
    for read in named or _readers(runner_profiles.of(settings.tests).setup) or _TOOLS.values():
        try:
            read(registries, os.environ | settings.tests.env)
        except Error as error:
            problem = error.message
        except (TypeError, AttributeError):
            problem = "a setting for its registries has a value of the wrong kind."
        else:
            continue
        if named:
            registries.unreadable = problem
    return registries


def _readers(line: str) -> list[Reader]:
    return [read for names, read in _TOOLS.items() if re.search(names, line)]


def is_used_by(line: str) -> bool:
    """Whether `line` names a tool that uses a registry."""
    return bool(_readers(line))


def certificates() -> dict[str, str]:
    """Return the variables that name the authorities the user trusts, as a mirror often needs."""
    named = {name: os.environ.get(name, "") for name in _CERTIFICATES}
    with suppress(Error):  # A command that names pip is told.
        named["PIP_CERT"] = named["PIP_CERT"] or _pip_options(os.environ).get("cert", "")
    named["npm_config_cafile"] = _npm_options(os.environ).get("cafile", "")
    paths = {name: os.path.expanduser(path) for name, path in named.items()}
    return {name: path for name, path in paths.items() if os.path.isabs(path)}


def _text(path: Path | str) -> str:
    with suppress(OSError):
        return Path(path).read_text("utf-8-sig", errors="replace")
    return ""


def _parsed(path: Path | str, parse: Callable[[str], Any]) -> Any:
    try:
        return parse(_text(path))
    except (tomllib.TOMLDecodeError, configparser.Error, yaml.YAMLError) as error:
        # Its own message may quote a line that holds a password.
        raise Error(f"{path} is malformed.") from error


def _toml(path: Path) -> dict[str, Any]:
    return _parsed(path, tomllib.loads)


def _assignments(text: str) -> dict[str, str]:
    """Parse lines of NAME=VALUE, dropping quotes and a comment at the end."""
    pairs = (re.sub(r"\s[;#].*", "", line).partition("=") for line in text.splitlines())
    return {name.strip().strip("\"'"): value.strip().strip("\"'") for name, _, value in pairs}


def _expanded(text: str, variables: Variables) -> str:
    return _REFERENCE.sub(lambda name: variables.get(name[1]) or name[2] or name[0], text)


def _user_config(variables: Variables) -> Path:
    return Path(variables.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _pip_options(variables: Variables) -> dict[str, str]:
    system = (variables.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    files = [*(f"{folder}/pip/pip.conf" for folder in system), "/etc/pip.conf"]
    files += [Path.home() / ".pip/pip.conf", _user_config(variables) / "pip/pip.conf"]
    parser = configparser.RawConfigParser(strict=False)
    for file in (*files, variables.get("PIP_CONFIG_FILE", "")):
        _parsed(file, parser.read_string)
    sections = (parser[name] for name in ("global", "install") if name in parser)
    return {key.replace("_", "-"): value for part in sections for key, value in part.items()}


def _add_pip(registries: Registries, variables: Variables) -> None:
    options = _pip_options(variables)

    def chosen(option: str) -> tuple[str, str]:
        variable = "PIP_" + option.upper().replace("-", "_")
        words = (variables.get(variable) or options.get(option, "")).split()
        return variable, " ".join(word for word in words if not word.startswith(("file:", "/")))

    registries.use(*chosen("index-url"), default_registries.of_pip)
    for option in ("extra-index-url", "find-links", "trusted-host"):
        registries.use(*chosen(option))
    _add_pypi_files(registries)


def _add_uv(registries: Registries, variables: Variables) -> None:
    config = _toml(Path("/etc/uv/uv.toml")) | _toml(_user_config(variables) / "uv/uv.toml")
    indexes: list[dict[str, Any]] = config.get("index", [])
    defaults = [variables.get("UV_DEFAULT_INDEX"), variables.get("UV_INDEX_URL")]
    defaults += [index.get("url") for index in indexes if index.get("default")]
    default = next(filter(None, defaults), config.get("index-url", ""))
    registries.use("UV_DEFAULT_INDEX", default, default_registries.of_pip)
    others = " ".join(index.get("url", "") for index in indexes if not index.get("default"))
    registries.use("UV_INDEX", variables.get("UV_INDEX") or others)
    extra = " ".join(config.get("extra-index-url", []))
    registries.use("UV_EXTRA_INDEX_URL", variables.get("UV_EXTRA_INDEX_URL") or extra)
    _add_pypi_files(registries)


def _add_pypi_files(registries: Registries) -> None:
    """Where PyPI is one index among others, the host of its files is needed too."""
    urls = default_registries.of_pip()
    if set(hosts.of_urls(urls)) & set(registries.hosts):
        registries.urls += urls


def _npm_options(variables: Variables) -> dict[str, str]:
    prefix = "npm_config_"
    lower = {name.lower(): value for name, value in variables.items()}
    overrides = {
        name.removeprefix(prefix): lower[name] for name in lower if name.startswith(prefix)
    }
    node = Path(os.path.realpath(shutil.which("node") or "/usr/bin/node"))
    files = ["/etc/npmrc", overrides.get("globalconfig") or node.parent.parent / "etc/npmrc"]
    files.append(overrides.get("userconfig") or Path.home() / ".npmrc")
    return _assignments("\n".join(map(_text, files))) | overrides


def _add_npm(registries: Registries, variables: Variables) -> None:
    options = _npm_options(variables)
    mirror = _expanded(options.get("registry", ""), variables)
    registries.use("npm_config_registry", mirror, default_registries.of_npm)
    _add_npmrc(registries, options, variables)


def _names_passed_variable(value: object, registries: Registries) -> bool:
    """Whether a setting's value is no more than the name of a variable that the command gets."""
    reference = _REFERENCE.fullmatch(str(value))
    return bool(reference and reference[1] in registries.passed and not reference[2])


def _add_npmrc(registries: Registries, options: dict[str, str], variables: Variables) -> None:
    """Add each scope's registry, and each sign-in that only names a variable the command gets."""
    lines: list[str] = []
    for name, value in options.items():
        if re.fullmatch(r"@[\w.-]+:registry", name):
            url = _expanded(value, variables)
            registries.urls.append(url)
            lines.append(f"{name}={url}\n")
        elif name.startswith("//") and _names_passed_variable(value, registries):
            lines.append(f"{name}={value}\n")
    if lines:
        registries.files["npmrc"] = "".join(lines)


def _add_yarn(registries: Registries, variables: Variables) -> None:
    """Yarn 1 reads `.yarnrc` and npm's files. Later versions read `.yarnrc.yml` alone."""
    pairs = re.sub(r"(?m)^(\S+)[ \t]+", r"\1=", _text(Path.home() / ".yarnrc"))
    options = _npm_options(variables) | _assignments(pairs)
    classic = variables.get("YARN_REGISTRY") or options.get("registry", "")
    config: dict[str, Any] = _parsed(Path.home() / YARNRC, yaml.safe_load) or {}
    modern = variables.get("YARN_NPM_REGISTRY_SERVER") or config.get("npmRegistryServer", "")
    registries.use("YARN_REGISTRY", _expanded(classic, variables))
    registries.use("YARN_NPM_REGISTRY_SERVER", _expanded(modern, variables))
    if not (classic or modern):  # Its own registry names npm's as the place of the files.
        registries.urls += [*default_registries.of_yarn(), *default_registries.of_npm()]
    _add_npmrc(registries, options, variables)
    if kept := _yarn_settings(registries, config, variables):
        registries.files[YARNRC] = yaml.safe_dump(kept)


def _yarn_settings(
    registries: Registries, config: dict[str, Any], variables: Variables
) -> dict[str, Any]:
    """Return what a command may know of Yarn's file, or of one scope or registry in it.

    Each registry that it names is added to `registries`.
    """
    kept: dict[str, Any] = {}
    for name, value in config.items():
        is_safe_sign_in = name in _YARN_SIGN_IN and _names_passed_variable(value, registries)
        if name == "npmRegistryServer":
            kept[name] = _expanded(value, variables)
            registries.urls.append(kept[name])
        elif name in ("npmScopes", "npmRegistries"):
            kept[name] = {key: _yarn_settings(registries, value[key], variables) for key in value}
        elif name in ("npmAlwaysAuth", "unsafeHttpWhitelist") or is_safe_sign_in:
            kept[name] = value
    return kept


def _add_go(registries: Registries, variables: Variables) -> None:
    file = variables.get("GOENV") or _user_config(variables) / "go/env"
    options = _assignments(_text(file))
    options |= {name: value for name, value in variables.items() if value}
    for name in ("GOPROXY", "GOSUMDB"):
        registries.use(name, options.get(name, ""), partial(default_registries.of_go, name))
    for name in ("GOPRIVATE", "GONOPROXY", "GONOSUMDB"):
        registries.use(name, options.get(name, ""))


def _add_cargo(registries: Registries, variables: Variables) -> None:
    """No variable can replace Cargo's own registry, so that part of the user's file is copied."""
    home = Path(variables.get("CARGO_HOME") or Path.home() / ".cargo")
    config = cargo.settings(home)
    for name, value in variables.items():
        if re.fullmatch(r"CARGO_REGISTRIES_\w+_INDEX", name):
            registries.use(name, value)
    kept = {
        table: {
            name: {key: entry[key] for key in ("registry", "index", "replace-with") if key in entry}
            for name, entry in config[table].items()
        }
        for table in ("source", "registries")
        if table in config
    }
    if kept:
        registries.files["config.toml"] = tomlkit.dumps(kept)  # pyright: ignore[reportUnknownMemberType]
        registries.urls.append(registries.files["config.toml"])


def _add_maven(registries: Registries, variables: Variables) -> None:
    settings = maven.settings(variables)
    registries.urls += maven.urls(settings)
    registries.files |= maven.files(settings)


def _add_gradle(registries: Registries, variables: Variables) -> None:
    """Add nothing: Gradle has no default, and its mirrors are set by scripts, which would have to
    be run. It is listed so that it does not get the other tools' registries."""


# By the names of their programs.
_TOOLS: dict[str, Reader] = {
    r"\b(pip[3x]?|poetry|pdm)\b": _add_pip,
    r"\buvx?\b": _add_uv,
    r"\b(npm|npx|pnpm|bun)\b": _add_npm,
    r"\byarn\b": _add_yarn,
    r"\bgo\b": _add_go,
    r"\bcargo\b": _add_cargo,
    r"\bmvnw?\b": _add_maven,
    r"\bgradlew?\b": _add_gradle,
}
