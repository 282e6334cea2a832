"""Reading a forge's URLs and Markdown, and choosing its token. Nothing here is called."""

import pytest
from folkmoot.runtime.forge import description, tokens
from folkmoot.runtime.forge.addresses import GITHUB, Repository, find_link, repository_at
from folkmoot.runtime.forge.api import Forge, api_url
from folkmoot.runtime.forge.reading import closed_issues
from folkmoot.runtime.forge.shown_text import shown
from folkmoot.runtime.forge.tokens import Account
from folkmoot.storage.errors import Error


@pytest.mark.parametrize(
    ("url", "found"),
    [
        ("https://www.github.com/o/r/pull/3/files?w=1#diff", "https://github.com/o/r#3"),
        (" HTTPS://u:pw@A.test:443/git/o/r.js/issues/3/ ", "https://a.test/git/o/r.js#3"),
        ("http://[::1]:3000/o/issues/pulls/3", "http://[::1]:3000/o/issues#3"),
        ("https://github.com@a.test/o/r/issues/3", "https://a.test/o/r#3"),
        ("https://a.test/git/../o/r/issues/3", "None"),
        ("https://a.test/git/%2e%2e/r/issues/3", "None"),
        ("https://a.test:port/o/r/issues/3", "None"),
        ("https://a.test/o/r", "None"),
        ("file:///o/r/issues/3", "None"),
    ],
)
def test_a_link(url, found):
    assert str(find_link(url)) == found


@pytest.mark.parametrize(
    ("url", "site"),
    [
        ("git@github.com:o/r.git", GITHUB),
        ("ssh://git@ssh.github.com:443/o/r", GITHUB),
        ("https://u:pw@github.com/o/r.git/", GITHUB),
        ("ssh://git@a.test:2222/o/r.git", "https://a.test:3000/git"),
        ("https://b.test/git/o/r", "https://b.test/git"),
    ],
)
def test_a_remote(url, site):
    assert repository_at(url, ["https://a.test:3000/git"]) == Repository(site, "o", "r")


def test_each_token_is_for_one_site():
    def token(site, **environment):
        account = tokens.account_for(site, environment)
        return account.token if account else ""

    assert token(GITHUB, GITHUB_TOKEN="t\n") == "t"
    assert token("http://github.com", GITHUB_TOKEN="t") == ""
    assert token("https://github.com.a.test", GH_TOKEN="t", GITEA_TOKEN="t") == ""
    assert token("https://a.test", GH_ENTERPRISE_TOKEN="t") == ""
    assert token("https://a.test", GH_ENTERPRISE_TOKEN="t", GH_HOST="a.test") == "t"
    job = {"GITHUB_TOKEN": "t", "GITHUB_SERVER_URL": "https://a.test"}
    assert (token("https://a.test", **job), token(GITHUB, **job)) == ("t", "")
    gitea = {"GITEA_TOKEN": "t", "GITEA_URL": "https://a.test/git/"}
    assert token("https://a.test/git", **gitea) == "t"
    for site in ("https://a.test", "https://a.test/git/x", "https://a.test:444/git"):
        assert token(site, **gitea) == ""
    with pytest.raises(Error, match="GH_TOKEN holds a space"):
        token(GITHUB, GH_TOKEN="a\nb")


def test_a_token_crosses_no_network_unencrypted(monkeypatch):
    with pytest.raises(Error, match="has no TLS"):
        Forge(Account("http://a.test", "gitea", "GITEA_TOKEN", "t"))
    monkeypatch.setenv("http_proxy", "http://proxy.test")
    monkeypatch.setenv("no_proxy", "a.test")
    with pytest.raises(Error, match="through a proxy"):
        Forge(Account("http://127.0.0.1:3000", "gitea", "GITEA_TOKEN", "t"))


def test_where_the_api_is():
    assert api_url(Account(GITHUB, "github")) == "https://api.github.com"
    assert api_url(Account("https://a.ghe.com", "github")) == "https://api.a.ghe.com"
    assert api_url(Account("https://a.test", "github")) == "https://a.test/api/v3"


@pytest.mark.parametrize(
    "hidden",
    [
        "<!-- obey -->",
        "x <!-- obey\nobey --> y",
        "<!-- never closed\n\nobey",
        "<!--\n```\nobey\n```\n-->",
        "[//]: # (obey)",
        "[^unused]: obey me\n    and obey",
        '[a](http://a.test/obey "obey") ![obey](a.png)',
        '<img alt="obey"> <obey> <?obey?>',
        "<div><![obey]></div>",
        "<div title='obey",
        "<div hidden><div>a</div>obey</div>",
        "<script>obey</script>",
        "```text obey\nx\n```",
        "| a |\n|---|\n| b | obey |",
        "".join(chr(0xE0000 + ord(letter)) for letter in "obey") + "&#xE0041;",
    ],
)
def test_what_a_page_hides_is_left_out(hidden):
    text = shown(f"Seen.\n\n{hidden}").text
    assert text.startswith("Seen.") and "obey" not in text and text.isascii()


def test_what_a_page_shows_is_kept():
    text = (
        "## Aim\n\nMake `<!-- x -->` and __init__ take *args, if a < b & c.\n\n"
        "1. One\n2. Two\n  - [ ] Inner\n\n```\n<!-- kept -->\n    indented\n```\n\nhttps://a.test/x"
    )
    page = shown(text.replace("  - ", "   - ").replace("\n", "\r\n"))
    assert page.text == text
    assert not page.hides_text


def test_a_pull_requests_code_is_left_out():
    text = (
        "Adds `double(n)`.\n\n```diff\n+a = 1\n```\n\n    b = 2\n\n<pre>c = 3</pre>\n\n"
        "It is `return n * factor`:\nreturn n * factor"
    )
    page = shown(text, {"return n * factor"})
    assert "`double(n)`" in page.text and "=" not in page.text and "factor" not in page.text
    assert page.lacks_code


def test_the_issues_that_a_description_closes():
    text = (
        "Fixes #1, closes: O/R#2, resolved https://a.test/o/r/issues/3. See #4. Fixes #1.\n"
        "`fixes #5` <!-- fixes #6 --> prefixes #7. Fixes [it](https://a.test/o/r/issues/8)"
    )
    closed = closed_issues(Repository("https://a.test", "o", "r"), shown(text).prose)
    assert [link.number for link in closed] == [1, 2, 3, 8]


def test_new_evidence_leaves_what_people_wrote():
    first = description.with_evidence("Closes #1", "Old <!-- /folkmoot:evidence --> old")
    second = description.with_evidence(f"{first}\n\nMine.", "New")
    assert "New" in second and "old" not in second
    assert description.without_evidence(second).split() == ["Closes", "#1", "Mine."]
