"""Going past each limit on what is read from a forge, whose answers are scripted."""

from contextlib import contextmanager

from folkmoot.runtime.forge import reading
from folkmoot.runtime.forge.addresses import Link, Repository
from folkmoot.runtime.forge.api import Forge
from folkmoot.runtime.forge.records import PullRequest, Side
from folkmoot.runtime.forge.tokens import Account
from support.files import commit
from support.scripted_github import Answer, GitHub


@contextmanager
def answering(answer):
    """A forge that gives one answer to everything, and a pull request there."""
    with GitHub() as server:
        server.answer = lambda request: answer
        link = Link(Repository(server.url, "o", "r"), "pull request", 1)
        yield Forge(Account(server.url, "github")), link


def endless_list(w):
    with answering(Answer([], 200, {"Link": '<x>; rel="next"'})) as (forge, link):
        return list(forge.comments(link))


def requirement(w, body):
    folder = w.folder()
    head = commit(folder)
    side = Side("trunk", head)
    pull = PullRequest(1, "", "Title", "open", side, side, body)
    with answering(Answer({"title": "§"})) as (forge, link):
        submitted = reading.Submitted(forge, folder, link, pull, head, head, head)
        return reading.requirement_of(submitted).text


PAST = {
    "From a forge": {"200,000": lambda w: requirement(w, "x" * 200_001), "200": endless_list},
    "Issues that are read for one pull request": {
        "10": lambda w: requirement(w, " ".join(f"Fixes #{n}" for n in range(1, 99))).count("§")
    },
}
