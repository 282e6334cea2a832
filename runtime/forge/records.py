"""The parts of a forge's answers that Folkmoot reads. The names are those of the forges' APIs."""

import msgspec


class User(msgspec.Struct, frozen=True):
    login: str


class RepositoryRecord(msgspec.Struct, frozen=True):
    full_name: str
    default_branch: str = ""


class Issue(msgspec.Struct, frozen=True):
    title: str
    body: str | None = None
    pull_request: dict[str, object] | None = None  # A pull request is an issue too.


class Side(msgspec.Struct, frozen=True):
    """The head or the base of a pull request."""

    ref: str
    sha: str
    label: str | None = None  # On Gitea the branch's name, even once the branch is gone.
    repo: RepositoryRecord | None = None  # None for a fork that was deleted.


class PullRequest(msgspec.Struct, frozen=True):
    number: int
    html_url: str
    title: str
    state: str
    head: Side
    base: Side
    body: str | None = None
    merged_at: str | None = None
    merge_base: str = ""  # Only Gitea gives it.


class Comment(msgspec.Struct, frozen=True):
    id: int
    html_url: str
    body: str = ""
    user: User | None = None
