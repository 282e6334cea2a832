"""Where a repository, an issue or a pull request is on a forge, as URLs and git remotes say."""

import ipaddress
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from ...storage.errors import Error
from ...storage.files import git
from ...storage.text import without_passwords

GITHUB = "https://github.com"
Subject = Literal["issue", "pull request"]
_NAME = r"(?!\.\.?(?:/|$))[\w.~-]+"  # One part of a path, which leads nowhere else.
_REPOSITORY = rf"(?P<under>(?:/{_NAME})*?)/(?P<owner>{_NAME})/(?P<name>{_NAME})"
_LINK = re.compile(
    rf"{_REPOSITORY}/(?P<kind>issues|pulls?)/(?P<number>[1-9]\d{{0,11}})(/.*)?", re.ASCII
)
_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Repository:
    """A repository on a forge."""

    site: str  # The forge's URL, as `site_of` spells it.
    owner: str
    name: str

    @property
    def full_name(self) -> str:
        return f"{self.owner}/{self.name}"

    @property
    def url(self) -> str:
        return f"{self.site}/{self.full_name}"

    def is_same(self, other: "Repository") -> bool:
        return self.url.lower() == other.url.lower()


@dataclass(frozen=True)
class Link:
    """The address of an issue or of a pull request."""

    repository: Repository
    subject: Subject
    number: int

    def __str__(self) -> str:
        return f"{self.repository.url}#{self.number}"


def site_of(url: str) -> str:
    """Return one spelling of a web URL, with no password or query. It is empty for any other."""
    try:
        parts = urlsplit(url.strip())
        port = parts.port
    except ValueError:
        return ""
    host = parts.hostname or ""
    if parts.scheme not in _DEFAULT_PORTS or not re.fullmatch(r"[a-z0-9._:-]+", host):
        return ""
    if host == "www.github.com":
        host = "github.com"
    if ":" in host:
        host = f"[{host}]"
    if port is not None and port != _DEFAULT_PORTS[parts.scheme]:
        host = f"{host}:{port}"
    return f"{parts.scheme}://{host}{parts.path.rstrip('/')}"


def host_of(site: str) -> str:
    return urlsplit(site).hostname or ""


def is_loopback(site: str) -> bool:
    try:
        return ipaddress.ip_address(host_of(site)).is_loopback
    except ValueError:
        return host_of(site) == "localhost"


def _match_path(url: str, pattern: re.Pattern[str]) -> tuple[Repository, re.Match[str]] | None:
    whole = site_of(url)
    path = urlsplit(whole).path
    match = pattern.fullmatch(path)
    if not match:
        return None
    site = whole.removesuffix(path) + match["under"]
    return Repository(site, match["owner"], match["name"]), match


def find_link(url: str) -> Link | None:
    """Return the issue or the pull request whose page `url` is, if it is one's."""
    found = _match_path(url, _LINK)
    if not found:
        return None
    repository, match = found
    subject = "issue" if match["kind"] == "issues" else "pull request"
    return Link(repository, subject, int(match["number"]))


def parse_link(url: str, subject: Subject) -> Link:
    """Return the address of a `subject`. Raise if `url` is that of anything else."""
    link = find_link(url)
    shown = without_passwords(url).partition("?")[0]
    if not link:
        path = "issues" if subject == "issue" else "pull"
        raise Error(
            f"{shown!r} is not the URL of an issue or a pull request.",
            f"Give one such as {GITHUB}/OWNER/REPO/{path}/12.",
        )
    if link.subject != subject:
        raise wrong_subject(shown, link.subject)
    return link


def wrong_subject(name: str, subject: Subject) -> Error:
    if subject == "issue":
        return Error(f"{name} is an issue, not a pull request.", "Use --issue.")
    return Error(f"{name} is a pull request, not an issue.", "To judge it, use verify --pr.")


def repository_at(url: str, known_sites: list[str]) -> Repository | None:
    """Return the repository that a remote's URL names, if it can be on a forge.

    An SSH URL names only a host. Its forge is the known site on that host, or else the host's own.
    """
    url = url.strip().rstrip("/").removesuffix(".git")
    ssh = re.fullmatch(r"ssh://(?:[^/@]+@)?([^/:]+)(?::\d+)?/(.+)", url)
    ssh = ssh or re.fullmatch(r"(?:[^/@:]+@)?([^/:]+):(?!//)/?(.+)", url)
    if ssh:
        host = "github.com" if ssh[1] == "ssh.github.com" else ssh[1].lower()
        on_host = (site for site in known_sites if host_of(site) == host)
        url = f"{next(on_host, f'https://{host}')}/{ssh[2]}"
    found = _match_path(url, re.compile(_REPOSITORY, re.ASCII))
    return found[0] if found else None


def remote_urls(folder: Path) -> dict[str, str]:
    """Return the URL of each of the repository's remotes, by name."""
    return {
        name: git.output(folder, "remote", "get-url", "--", name).decode(errors="replace").strip()
        for name in git.output(folder, "remote").decode(errors="replace").split()
    }
