"""What is held in memory for a while: presence in meetings, and sign-in codes."""

from folkmoot.runtime.home import identity, presence


def test_only_arriving_and_leaving_change_who_is_present():
    present = presence.Presence()
    assert present.mark("m1", "kim", here=True)
    assert not present.mark("m1", "kim", here=True)
    assert present.mark("m1", "ann", here=True)
    assert present.mark("m2", "lee", here=True)
    assert present.people_in("m1") == ["ann", "kim"]
    assert present.mark("m1", "kim", here=False)
    assert not present.mark("m1", "kim", here=False)
    assert present.people_in("m1") == ["ann"]


def test_presence_lapses(monkeypatch):
    monkeypatch.setattr(presence, "STAY_SECONDS", 0)
    present = presence.Presence()
    present.mark("m1", "kim", here=True)
    assert present.people_in("m1") == []
    assert present.mark("m1", "kim", here=True)


def test_a_sign_in_code_works_once(store):
    codes = identity.SignInCodes()
    with store.read() as txn:
        code = codes.issue(txn, "human:kim")
        assert codes.redeem(txn, "another") is None
        assert codes.redeem(txn, code) == "human:kim"
        assert codes.redeem(txn, code) is None


def test_a_sign_in_code_lapses(store, monkeypatch):
    monkeypatch.setattr(identity, "SIGN_IN_CODE_SECONDS", 0)
    codes = identity.SignInCodes()
    with store.read() as txn:
        assert codes.redeem(txn, codes.issue(txn, "human:kim")) is None
