"""The calls to a forge's REST API, which GitHub and Gitea share but for a few details.

PyGithub sends them. Its objects are not used, since they follow the URLs in a server's answers.
"""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import msgspec
import requests
from github import Auth, Github
from urllib3.util import Retry

from ...storage.errors import Denied, Error, NotFound, coded
from ...storage.text import headline, without_passwords
from . import tokens
from .addresses import GITHUB, Link, Repository, host_of, is_loopback
from .records import Comment, Issue, PullRequest, RepositoryRecord, User
from .tokens import Account

T = TypeVar("T")
TIMEOUT = 30  # Seconds of silence.
MAX_PAGES = 200
# PyGithub would follow the one status, and ask again for ever after the other. So both fail.
_NO_SECOND_REQUEST = Retry(
    total=0, status_forcelist=(301, 202), allowed_methods=None, respect_retry_after_header=False
)


class _Answer(NamedTuple):
    status: int
    headers: dict[str, str]
    text: str


class _Refusal(msgspec.Struct, frozen=True):
    message: str = ""
    errors: list["_Refusal | str"] | None = None


def api_url(account: Account) -> str:
    if account.kind == "gitea":
        return f"{account.site}/api/v1"
    if account.site == GITHUB or host_of(account.site).endswith(".ghe.com"):
        return account.site.replace("://", "://api.", 1)
    return f"{account.site}/api/v3"


def connect(site: str) -> "Forge":
    """Return the forge at `site`, with the user's token for it if there is one."""
    account = tokens.account_for(site, os.environ)
    if not account:
        gitea = Forge(Account(site, "gitea"))
        if site != GITHUB and gitea.answers_as_gitea():
            return gitea
    if not account or (account.kind == "github" and not account.token):
        account = tokens.signed_in_with_gh(site)
    return Forge(account)


def _refuse_exposure(account: Account) -> None:
    """Raise if the token would cross a network unencrypted."""
    if not account.token or account.site.startswith("https://"):
        return
    if not is_loopback(account.site):
        raise Error(
            f"{account.site} has no TLS, so the token in {account.source} is not sent to it.",
            "Use its https:// address, or a tunnel to this machine's loopback.",
        )
    if {"http", "all"} & requests.utils.get_environ_proxies(account.site).keys():
        raise Error(
            f"The token for {account.site} would go through a proxy, unencrypted.",
            f"Add {host_of(account.site)} to no_proxy.",
        )


class Forge:
    """One forge's API."""

    def __init__(self, account: Account) -> None:
        _refuse_exposure(account)
        self.account = account
        self._requester = Github(
            auth=Auth.Token(account.token) if account.token else None,
            base_url=api_url(account),
            user_agent="folkmoot",
            timeout=TIMEOUT,
            retry=_NO_SECOND_REQUEST,
            seconds_between_requests=None,
            seconds_between_writes=1 if account.site == GITHUB else None,
        ).requester

    def require_token(self, purpose: str) -> None:
        if not self.account.token:
            message = f"{purpose} needs a token for {self.account.site}."
            raise Denied(message, tokens.how_to_sign_in(self.account))

    def answers_as_gitea(self) -> bool:
        """One that shows nothing to strangers refuses, in JSON that points to its own API."""
        answer = self._send("GET", "/version")
        expected = '"version"' if answer.status == 200 else '"message"'
        is_github = "x-github-request-id" in answer.headers
        return answer.status in (200, 403) and expected in answer.text and not is_github

    def user(self) -> User:
        return self._call("GET", "/user", User, "read who the token's user is")

    def repository(self, repository: Repository) -> RepositoryRecord:
        return self._call("GET", _path(repository), RepositoryRecord, f"read {repository.url}")

    def issue(self, link: Link) -> Issue:
        path = _path(link.repository, "issues", link.number)
        return self._call("GET", path, Issue, f"read {link}")

    def pull_request(self, link: Link) -> PullRequest:
        path = _path(link.repository, "pulls", link.number)
        return self._call("GET", path, PullRequest, f"read {link}")

    def pull_requests_from(
        self, repository: Repository, source: Repository, branch: str
    ) -> Iterator[PullRequest]:
        """Yield the pull requests from a branch of `source`, open or not, newest first."""
        query = {"state": "all"}
        is_gitea = self.account.kind == "gitea"
        if not is_gitea:  # Gitea has no such filter.
            query["head"] = f"{source.owner}:{branch}"
        action = f"list the pull requests of {repository.url}"
        for pull in self._list(_path(repository, "pulls"), PullRequest, action, query):
            name = pull.head.label if is_gitea else pull.head.ref
            home = pull.head.repo.full_name if pull.head.repo else ""
            if name == branch and home.lower() == source.full_name.lower():
                yield pull

    def create_pull_request(
        self, repository: Repository, *, head: str, base: str, title: str, body: str
    ) -> PullRequest:
        fields = {"head": head, "base": base, "title": title, "body": body}
        action = f"open a pull request in {repository.url}"
        return self._call("POST", _path(repository, "pulls"), PullRequest, action, fields)

    def edit_pull_request(self, link: Link, **fields: str) -> PullRequest:
        path = _path(link.repository, "pulls", link.number)
        return self._call("PATCH", path, PullRequest, f"edit {link}", fields)

    def comments(self, link: Link) -> Iterator[Comment]:
        path = _path(link.repository, "issues", link.number, "comments")
        return self._list(path, Comment, f"read the comments on {link}", {})

    def create_comment(self, link: Link, body: str) -> Comment:
        path = _path(link.repository, "issues", link.number, "comments")
        return self._call("POST", path, Comment, f"comment on {link}", {"body": body})

    def edit_comment(self, link: Link, comment: int, body: str) -> Comment:
        path = _path(link.repository, "issues", "comments", comment)
        return self._call("PATCH", path, Comment, f"edit the comment on {link}", {"body": body})

    def delete_comment(self, link: Link, comment: int) -> None:
        answer = self._send("DELETE", _path(link.repository, "issues", "comments", comment))
        if answer.status not in (204, 404):
            raise self._error(answer, f"delete an earlier comment on {link}")

    def _call(
        self, verb: str, path: str, kind: type[T], action: str, body: dict[str, str] | None = None
    ) -> T:
        return self._read(self._send(verb, path, body=body), kind, action)

    def _list(self, path: str, kind: type[T], action: str, query: Mapping[str, str]) -> Iterator[T]:
        """Yield the items of every page. Pages go by number, and not by the server's links."""
        size = {"limit": "50"} if self.account.kind == "gitea" else {"per_page": "100"}
        for page in range(1, MAX_PAGES + 1):
            answer = self._send("GET", path, query={**query, **size, "page": str(page)})
            yield from self._read(answer, list[kind], action)
            if 'rel="next"' not in answer.headers.get("link", ""):
                return
        raise Error(f"Cannot {action}: there are more than {MAX_PAGES} pages.")

    def _send(
        self,
        verb: str,
        path: str,
        query: dict[str, Any] | None = None,
        body: dict[str, str] | None = None,
    ) -> _Answer:
        site = self.account.site
        try:
            return _Answer(*self._requester.requestJson(verb, path, query, input=body))
        except requests.exceptions.RetryError:
            return _Answer(301, {}, "")
        except requests.exceptions.SSLError as error:
            raise Error(
                f"There is no trusted TLS connection to {site}: {self._cause(error)}",
                "For an authority of your own, set REQUESTS_CA_BUNDLE and GIT_SSL_CAINFO.",
            ) from None
        except OSError as error:
            raise coded("unavailable", f"{site} cannot be reached: {self._cause(error)}") from None

    def _cause(self, error: BaseException) -> str:
        while inner := error.__cause__ or error.__context__:
            error = inner
        return self.masked(getattr(error, "strerror", "") or str(error))

    def masked(self, text: str) -> str:
        """Return a server's or a program's words on one line, without any token or password."""
        if self.account.token:
            text = text.replace(self.account.token, "•••")
        return headline(without_passwords(text), 500)

    def _read(self, answer: _Answer, kind: type[T], action: str) -> T:
        if answer.status >= 300:
            raise self._error(answer, action)
        try:
            return msgspec.json.decode(answer.text, type=kind)
        except (msgspec.DecodeError, RecursionError):
            raise Error(
                f"Cannot {action}: {self.account.site} does not answer as GitHub or Gitea does."
            ) from None

    def _error(self, answer: _Answer, action: str) -> Error:
        account = self.account
        status = answer.status
        reason = self.masked(_reason(answer.text))
        said = f"{status}, {reason}" if reason else str(status)
        sign_in = "" if account.token else tokens.how_to_sign_in(account)
        if status < 400:
            return Error(
                f"Cannot {action}: the forge redirects to another address, which is not followed.",
                "If the repository has moved, use its new URL.",
            )
        if _is_rate_limit(answer, reason):
            message = f"Cannot {action}: the forge's rate limit is reached."
            higher = f"A token has a higher limit. {sign_in}" if sign_in else ""
            return coded("rate_limited", message, f"{_when_to_retry(answer)} {higher}".strip())
        if status in (401, 403) and not account.token:
            return Denied(f"Cannot {action} without a token ({said}).", sign_in)
        if status == 401:
            return coded(
                "unauthenticated",
                f"Cannot {action}: the token from {account.source} is not accepted ({said}).",
                "It may have expired. Make a new one.",
            )
        if status == 403:
            return Denied(
                f"Cannot {action}: the token from {account.source} lacks the right ({said}).",
                "It needs read access to read, and write access to push or to post.",
            )
        if status in (404, 410):
            hint = f"If it is private: {sign_in}" if sign_in else "The token may not cover it."
            return NotFound(f"Cannot {action}: it is not found ({status}).", hint)
        hint = "Try again later." if status >= 500 else ""
        return Error(f"Cannot {action}: the forge answers {said}.", hint)


def _path(repository: Repository, *parts: object) -> str:
    return "/".join(["/repos", repository.full_name, *map(str, parts)])


def _reason(text: str) -> str:
    try:
        refusal = msgspec.json.decode(text, type=_Refusal)
    except (msgspec.DecodeError, RecursionError):
        return ""
    details = [each if isinstance(each, str) else each.message for each in refusal.errors or ()]
    return ": ".join(filter(None, [refusal.message, *details]))


def _is_rate_limit(answer: _Answer, reason: str) -> bool:
    is_spent = answer.headers.get("x-ratelimit-remaining") == "0" or "retry-after" in answer.headers
    return answer.status == 429 or (answer.status == 403 and (is_spent or "rate limit" in reason))


def _when_to_retry(answer: _Answer) -> str:
    with suppress(KeyError, ValueError):
        return f"Try again in {int(answer.headers['retry-after']):,} s."
    with suppress(KeyError, ValueError):
        seconds = int(answer.headers["x-ratelimit-reset"]) - int(time.time())
        return f"Try again in {max(seconds, 1):,} s."
    return "Try again later."
