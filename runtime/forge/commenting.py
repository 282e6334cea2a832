"""Keeping one comment on a pull request up to date."""

import os
from typing import NamedTuple

from ...storage.errors import Denied
from ...storage.files import git
from .api import Forge
from .reading import Submitted
from .records import Comment

_MARKER = "<!-- folkmoot:verdict "
_ACTIONS_USERS = {"github": "github-actions[bot]", "gitea": "gitea-actions"}


class Commented(NamedTuple):
    url: str
    is_overtaken: bool = False  # It is about the newest commit, ours is not, and so it was left.


def keep_comment(submitted: Submitted, markdown: str) -> Commented:
    """Put a verdict in the token's one comment on the pull request."""
    forge = submitted.forge
    link = submitted.link
    judged = submitted.judged
    parents = git.output(submitted.folder, "rev-parse", f"{judged}^@").decode().split()
    is_merge = len(parents) > 1 and submitted.head in parents
    commit = submitted.head if is_merge else judged
    newest = forge.pull_request(link).head.sha
    marked = [comment for comment in forge.comments(link) if comment.body.startswith(_MARKER)]
    ours = _written_by(marked, _own_login(forge)) if marked else []
    if ours and commit != newest and ours[0].body.startswith(_marker_for(newest)):
        return Commented(ours[0].html_url, is_overtaken=True)
    line = f"Folkmoot judged commit {commit}{', merged with its base' if is_merge else ''}."
    if commit != newest:
        line += " **That is not the newest commit of this pull request.**"
    body = f"{_marker_for(commit)}\n{line}\n\n{markdown}"
    kept = forge.edit_comment(link, ours[0].id, body) if ours else forge.create_comment(link, body)
    # A token that cannot ask who it is learns that from its comment. And two jobs may have raced.
    for comment in _written_by(marked, kept.user.login if kept.user else ""):
        if comment.id != kept.id:
            forge.delete_comment(link, comment.id)
    return Commented(kept.html_url)


def _marker_for(commit: str) -> str:
    return f"{_MARKER}{commit} -->"


def _written_by(comments: list[Comment], login: str) -> list[Comment]:
    return [each for each in comments if login and each.user and each.user.login == login]


def _own_login(forge: Forge) -> str:
    """Return the token's user, or "" if that cannot be told. An app's token may not ask."""
    try:
        return forge.user().login
    except Denied:
        return _ACTIONS_USERS[forge.account.kind] if os.environ.get("GITHUB_ACTIONS") else ""
