"""A made-up sign-in, lent to a program's home."""

import json

import pytest
from folkmoot.actors.cards import Access
from folkmoot.actors.sandbox import credentials
from support.files import write
from support.service import eventually

NAME = ".agent/auth.json"
ACCESS = Access(credentials=(f"~/{NAME}",))


def signed_in(token):
    return json.dumps({"oauth": {"accessToken": "a", "refreshToken": token}})


def save(path, text):
    """By rename, as agents do."""
    path.with_name("next").write_text(text)
    path.with_name("next").replace(path)


@pytest.fixture
def users(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(write(tmp_path / "user", {NAME: signed_in("old")})))
    (tmp_path / "one").mkdir()
    (tmp_path / "two").mkdir()
    return tmp_path / "user" / NAME


def test_a_renewal_on_any_side_reaches_the_others_while_they_run(users, tmp_path):
    one, two = tmp_path / "one", tmp_path / "two"
    with credentials.lent(ACCESS, one), credentials.lent(ACCESS, two):
        save(one / NAME, signed_in("by one"))
        eventually(lambda: (two / NAME).read_text() == signed_in("by one"))
        assert users.read_text() == signed_in("by one")
        save(users, signed_in("by the user"))
        eventually(lambda: (one / NAME).read_text() == signed_in("by the user"))
    assert users.read_text() == signed_in("by the user")


def test_a_copy_stays_until_the_last_branch_is_done_with_it(users, tmp_path):
    home = tmp_path / "one"
    with credentials.lent(ACCESS, home):
        with credentials.lent(ACCESS, home):
            pass
        assert (home / NAME).stat().st_mode & 0o077 == 0
    assert not (home / NAME).exists()


@pytest.mark.parametrize("left", ["", "{}", '{"oauth": {"acc', signed_in(""), '{"api_key": "k"}'])
def test_an_agent_that_signs_out_does_not_sign_the_user_out(users, tmp_path, left):
    with credentials.lent(ACCESS, tmp_path / "one"):
        (tmp_path / "one" / NAME).write_text(left)
    assert users.read_text() == signed_in("old")


def test_a_link_that_the_agent_leaves_is_not_followed(users, tmp_path):
    other = write(tmp_path / "other", {"auth.json": signed_in("other")})
    home = tmp_path / "one"
    with credentials.lent(ACCESS, home):
        (home / NAME).unlink()
        (home / NAME).parent.rmdir()
        (home / NAME).parent.symlink_to(other)
    assert users.read_text() == signed_in("old")
    assert (other / "auth.json").read_text() == signed_in("other")


def test_a_users_file_that_is_a_link_stays_one(users, tmp_path):
    users.rename(tmp_path / "kept.json")
    users.symlink_to(tmp_path / "kept.json")
    with credentials.lent(ACCESS, tmp_path / "one"):
        save(tmp_path / "one" / NAME, signed_in("new"))
    assert users.is_symlink() and users.read_text() == signed_in("new")
