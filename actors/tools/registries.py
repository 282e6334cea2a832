"""The package registries that the user's own tools are set up for.

A command has a home of its own, so it is told of them by variables. Passwords and tokens are left
out: those reach a command only through `tests.env` and `tests.pass_env`. A repository's own files
are not read, since a stranger may have written them.
"""

import configparser
import os
import re
import shutil
import tomllib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import tomlkit

from .. import stacks
from ..settings import Setup
from . import default_registries, hosts

Variables = Mapping[str, str]
_PASSWORD = re.compile(r"(?<=://)[^/\s]*@")
_CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO", "GIT_SSL_CAINFO"),
)


@dataclass
class Registries:
    urls: list[str] = field(default_factory=list[str])
    env: dict[str, str] = field(default_factory=dict[str, str])
    files: dict[str, str] = field(default_factory=dict[str, str])  # What no variable can say.

    @property
    def hosts(self) -> tuple[str, ...]:
        return hosts.of_urls(self.urls)

    def write(self, dependencies: Path) -> dict[str, str]:
        """Put its files in the set-up command's $DEPS, which is Cargo's home. Returns variables."""
        for name, text in self.files.items():
            (dependencies / name).write_text(text, "utf-8")
        if "npmrc" in self.files:
            return self.env | {"npm_config_userconfig": str(dependencies / "npmrc")}
        return self.env

    def use(self, variable: str, value: str, default: Callable[[], Sequence[str]] = tuple) -> None:
        """`value` holds the URLs that the user chose, if any."""
        if value:
            self.env[variable] = _PASSWORD.sub("", value)
        self.urls += [self.env[variable]] if value else default()


def of(setup: Setup, line: str) -> Registries:
    """Those of the tools that `line` names, or else of the repository's language, or else all."""
    lines = (line, stacks.of(setup.tests).setup)
    named = ([add for words, add in _TOOLS.items() if re.search(words, text)] for text in lines)
    found = Registries()
    for add in next(filter(None, named), _TOOLS.values()):
        with suppress(TypeError, AttributeError):  # A file that its own tool would refuse too.
            add(found, os.environ | setup.tests.env)
    return found


def is_used_by(line: str) -> bool:
    return any(re.search(words, line) for words in _TOOLS)


def certificates() -> dict[str, str]:
    """Variables that name the authorities that the user trusts, as a mirror often needs."""
    found = {name: os.environ.get(name, "") for name in _CERTIFICATES}
    found["PIP_CERT"] = found["PIP_CERT"] or _pip_options(os.environ).get("cert", "")
    found["npm_config_cafile"] = _npm_options(os.environ).get("cafile", "")
    paths = {name: os.path.expanduser(path) for name, path in found.items()}
    return {name: path for name, path in paths.items() if os.path.isabs(path)}


def _text(path: Path | str) -> str:
    with suppress(OSError):
        return Path(path).read_text("utf-8-sig", errors="replace")
    return ""


def _toml(path: Path) -> dict[str, Any]:
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(_text(path))
    return {}


def _assignments(text: str) -> dict[str, str]:
    pairs = (line.partition("=") for line in text.splitlines())
    return {name.strip(): value.strip().strip("\"'") for name, _, value in pairs}


def _user_config(variables: Variables) -> Path:
    return Path(variables.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _pip_options(variables: Variables) -> dict[str, str]:
    system = (variables.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    files = [*(f"{folder}/pip/pip.conf" for folder in system), "/etc/pip.conf"]
    files += [Path.home() / ".pip/pip.conf", _user_config(variables) / "pip/pip.conf"]
    parser = configparser.RawConfigParser(strict=False)
    for file in (*files, variables.get("PIP_CONFIG_FILE", "")):
        with suppress(configparser.Error):
            parser.read_string(_text(file))
    sections = (parser[name] for name in ("global", "install") if name in parser)
    return {key.replace("_", "-"): value for part in sections for key, value in part.items()}


def _pip(found: Registries, variables: Variables) -> None:
    options = _pip_options(variables)

    def chosen(option: str) -> tuple[str, str]:
        variable = "PIP_" + option.upper().replace("-", "_")
        words = (variables.get(variable) or options.get(option, "")).split()
        return variable, " ".join(word for word in words if not word.startswith(("file:", "/")))

    found.use(*chosen("index-url"), default_registries.of_pip)
    for option in ("extra-index-url", "find-links", "trusted-host"):
        found.use(*chosen(option))
    _add_pypi_files(found)


def _uv(found: Registries, variables: Variables) -> None:
    config = _toml(Path("/etc/uv/uv.toml")) | _toml(_user_config(variables) / "uv/uv.toml")
    indexes: list[dict[str, Any]] = config.get("index", [])
    defaults = [variables.get("UV_DEFAULT_INDEX"), variables.get("UV_INDEX_URL")]
    defaults += [index.get("url") for index in indexes if index.get("default")]
    default = next(filter(None, defaults), config.get("index-url", ""))
    found.use("UV_DEFAULT_INDEX", default, default_registries.of_pip)
    others = " ".join(index.get("url", "") for index in indexes if not index.get("default"))
    found.use("UV_INDEX", variables.get("UV_INDEX") or others)
    extra = " ".join(config.get("extra-index-url", []))
    found.use("UV_EXTRA_INDEX_URL", variables.get("UV_EXTRA_INDEX_URL") or extra)
    _add_pypi_files(found)


def _add_pypi_files(found: Registries) -> None:
    """Where PyPI is one index among others, the host of its files is needed too."""
    urls = default_registries.of_pip()
    if set(hosts.of_urls(urls)) & set(found.hosts):
        found.urls += urls


def _npm_options(variables: Variables) -> dict[str, str]:
    prefix = "npm_config_"
    lower = {name.lower(): value for name, value in variables.items()}
    given = {name.removeprefix(prefix): lower[name] for name in lower if name.startswith(prefix)}
    node = Path(os.path.realpath(shutil.which("node") or "/usr/bin/node"))
    files = ["/etc/npmrc", given.get("globalconfig") or node.parent.parent / "etc/npmrc"]
    files.append(given.get("userconfig") or Path.home() / ".npmrc")
    return _assignments("\n".join(map(_text, files))) | given


def _npm(found: Registries, variables: Variables) -> None:
    options = _npm_options(variables)
    found.use("npm_config_registry", options.get("registry", ""), default_registries.of_npm)
    scopes = [name for name in options if re.fullmatch(r"@[\w.-]+:registry", name)]
    if scopes:
        found.files["npmrc"] = _PASSWORD.sub("", "".join(f"{s}={options[s]}\n" for s in scopes))
        found.urls.append(found.files["npmrc"])


def _yarn(found: Registries, variables: Variables) -> None:
    variable = "YARN_NPM_REGISTRY_SERVER"
    found.use(variable, variables.get(variable, ""))


def _go(found: Registries, variables: Variables) -> None:
    file = variables.get("GOENV") or _user_config(variables) / "go/env"
    options = _assignments(_text(file)) | {
        name: value for name, value in variables.items() if value
    }
    for name in ("GOPROXY", "GOSUMDB"):
        found.use(name, options.get(name, ""), partial(default_registries.of_go, name))
    for name in ("GOPRIVATE", "GONOPROXY", "GONOSUMDB"):
        found.use(name, options.get(name, ""))


def _cargo(found: Registries, variables: Variables) -> None:
    """No variable can replace Cargo's own registry, so that part of the user's file is copied."""
    config = _toml(Path(variables.get("CARGO_HOME") or Path.home() / ".cargo", "config.toml"))
    kept = {
        table: {
            name: {key: entry[key] for key in ("registry", "index", "replace-with") if key in entry}
            for name, entry in config[table].items()
        }
        for table in ("source", "registries")
        if table in config
    }
    if kept:
        found.files["config.toml"] = _PASSWORD.sub("", tomlkit.dumps(kept))  # pyright: ignore[reportUnknownMemberType]
        found.urls.append(found.files["config.toml"].replace("sparse+", ""))


def _maven(found: Registries, variables: Variables) -> None:
    """Its settings are not read, so a person is asked about each host."""


_TOOLS: dict[str, Callable[[Registries, Variables], None]] = {
    r"\b(pip[3x]?|poetry|pdm)\b": _pip,
    r"\buvx?\b": _uv,
    r"\b(npm|npx|pnpm|yarn|bun)\b": _npm,
    r"\byarn\b": _yarn,
    r"\bgo\b": _go,
    r"\bcargo\b": _cargo,
    r"\b(mvnw?|gradlew?)\b": _maven,
}
