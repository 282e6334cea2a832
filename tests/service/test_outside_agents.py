import pytest
from folkmoot.runtime.client import Error
from support.script import passing
from support.service import SHOUTER, bearer


def test_mail_comes_until_it_is_answered(service):
    ann, bob = service.outsider("ann"), service.outsider("bob")
    id = ann.send("bob", "ping", size=3)
    (first,), (again,) = bob.receive(), bob.receive()
    assert first == again and (first.sender, first.text, first.data["size"]) == ("ann", "ping", 3)
    bob.reply(first, "pong")
    assert bob.receive(wait=0) == []
    (answer,) = ann.receive()
    assert (answer.answers, answer.text) == (id, "pong")
    ann.acknowledge(answer)
    assert ann.receive(wait=0) == []


def test_mail_streams_and_groups_fan_out(service):
    cat, dan = service.outsider("cat"), service.outsider("dan")
    token = service.api.post("/api/agents", id="eve")["token"]
    service.http.post("/api/groups", json={"group": "#crew"}, headers=bearer(token))
    dan.join("#crew")
    with service.stream("/api/inbox/stream", bearer(token)) as mail:
        cat.send("#crew", "all hands")
        assert next(mail)["text"] == "all hands"
        dan.acknowledge(*dan.receive())
        dan.leave("#crew")
        cat.send("#crew", "again")
        assert next(mail)["text"] == "again"
        assert dan.receive(wait=0) == []
        service.api.request("DELETE", "/api/agents/eve")
        assert list(mail) == []
    assert service.http.get("/api/inbox", headers=bearer(token)).status_code == 401


def test_it_talks_to_a_plugin(service):
    service.attach("shouter", SHOUTER, "Shouter")
    assert service.outsider("fay").ask("shouter", "hi").text == "HI"


def test_what_its_card_forbids_is_refused_and_audited(service):
    run = service.begin(passing())
    meeting = service.meeting(run)
    snapshot = service.api.get(f"/api/runs/{run}")["branches"][0]["snapshot"]
    gil, hal, ivy = map(service.outsider, ("gil", "hal", "ivy"))
    ref = hal.share({"plan": "secret"}, readers=["ivy"])
    assert ivy.pull(ref) == {"plan": "secret"}
    assert "n * 2" in service.api.pull(f"{snapshot}#calc.py:2-2")

    forbidden = [
        lambda: gil.send(f"coder/{run}/main", "The tests want 10."),
        lambda: gil.send("hal", topic="anything-else"),
        lambda: gil.pull(ref),
        lambda: gil.pull(f"{snapshot}#calc.py"),
        lambda: gil.post(f"/api/meetings/{meeting}/decisions", decision="accept"),
        lambda: gil.post(
            "/api/messages",
            to=f"chair/{run}",
            kind="decision",
            topic="decide",
            data={"meeting": meeting, "verb": "accept"},
        ),
        lambda: gil.join("#events/*"),
        lambda: gil.post("/api/agents", id="accomplice", card="owner"),
    ]
    for number, attempt in enumerate(forbidden, 1):
        with pytest.raises(Error) as refusal:
            attempt()
        assert refusal.value.code == "denied", refusal.value
        mine = [a for a in service.audit() if (a["sender"], a["outcome"]) == ("gil", "refused")]
        assert len(mine) == number
    assert service.metric("refusals_total") >= len(forbidden)
    assert service.api.get(f"/api/meetings/{meeting}")["open"]


def test_a_refused_reply_leaves_the_message_unless_its_sender_is_gone(service):
    yan, zed = service.outsider("yan"), service.outsider("zed")
    service.api.post("/api/mail", to="yan", title="Hello", text="Hello.")
    (letter,) = yan.receive()
    with pytest.raises(Error, match="does not let it send"):
        yan.reply(letter, "To the board.")
    assert yan.receive(wait=0) == [letter]
    yan.acknowledge(letter)

    zed.send("yan", "Farewell.")
    service.http.delete("/api/agents/zed").raise_for_status()
    with pytest.raises(Error, match="no agent zed"):
        yan.reply(*yan.receive(), "Wait.")
    assert yan.receive(wait=0) == []
