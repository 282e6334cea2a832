"""Which token is meant for which forge. Only the user's environment and `gh` have a say in that."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ...storage.errors import Error
from .addresses import GITHUB, host_of, site_of

Kind = Literal["github", "gitea"]
_GITHUB_VARIABLES = ("GH_TOKEN", "GITHUB_TOKEN")
_ENTERPRISE_VARIABLES = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_GH_VARIABLES = (*_GITHUB_VARIABLES, *_ENTERPRISE_VARIABLES)


@dataclass(frozen=True)
class Account:
    """A forge, and the token that the user has for it."""

    site: str
    kind: Kind
    source: str = ""  # Where the token comes from, for messages.
    token: str = field(default="", repr=False)


def _site_in(environment: Mapping[str, str], variable: str) -> str:
    value = environment.get(variable, "").strip()
    site = site_of(value if "://" in value else f"https://{value}")
    if value and not site:
        raise Error(f"{variable} is not the URL of a forge.", "Give one such as https://HOST.")
    return site


def accounts(environment: Mapping[str, str]) -> list[Account]:
    """Return each forge that the environment names, once for each variable of a token."""

    def account(site: str, kind: Kind, variable: str) -> Account:
        return Account(site, kind, variable, environment.get(variable, "").strip())

    listed: list[Account] = []
    if gitea := _site_in(environment, "GITEA_URL"):
        listed.append(account(gitea, "gitea", "GITEA_TOKEN"))
    enterprise = _site_in(environment, "GH_HOST")
    if enterprise and enterprise != GITHUB:
        listed += [account(enterprise, "github", name) for name in _ENTERPRISE_VARIABLES]
    # In a job of Actions, these two hold a token of the server that runs the job.
    server = _site_in(environment, "GITHUB_SERVER_URL") or GITHUB
    kind = "gitea" if environment.get("GITEA_ACTIONS") else "github"
    return listed + [account(server, kind, name) for name in _GITHUB_VARIABLES]


def known_sites() -> list[str]:
    return [account.site for account in accounts(os.environ)]


def account_for(site: str, environment: Mapping[str, str]) -> Account | None:
    """Return the account for exactly `site`. None if the environment does not name that forge."""
    named = [account for account in accounts(environment) if account.site == site]
    for account in named:
        if account.token:
            if not all("!" <= character <= "~" for character in account.token):
                raise Error(f"{account.source} holds a space or a character that no token has.")
            return account
    return Account(site, named[0].kind) if named else None


def signed_in_with_gh(site: str) -> Account:
    """Return the account on a GitHub, with the token that `gh auth login` stored for its host."""
    host = site.removeprefix("https://")
    if host != host_of(site) or not shutil.which("gh"):
        return Account(site, "github")
    # Asked about any host at all, `gh` would answer with one of these.
    environment = {name: value for name, value in os.environ.items() if name not in _GH_VARIABLES}
    try:
        answer = subprocess.run(
            ["gh", "auth", "token", f"--hostname={host}"],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=20,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return Account(site, "github")
    return Account(site, "github", "gh", answer.stdout.decode(errors="replace").strip())


def how_to_sign_in(account: Account) -> str:
    if account.kind == "gitea":
        return f"Set GITEA_TOKEN, and GITEA_URL={account.site}"
    if account.site == GITHUB:
        return "Set GITHUB_TOKEN, or use `gh auth login`."
    return f"Set GH_ENTERPRISE_TOKEN, and GH_HOST={account.site.removeprefix('https://')}"
