"""The review gate. The model's replies are scripted."""

import pytest
from folkmoot.runtime.client import Client, Error
from support.board import Project, answer, finish, saying, verdict
from support.script import call, passing, put
from support.service import Service, eventually

pytestmark = pytest.mark.sandbox


def proof(number, quote):
    return {"must_have": number, "quote": quote}


def test_a_missing_output_a_failing_command_and_a_dropped_must_have_each_stop_done(service):
    both = [proof(1, '"apples": 3'), proof(2, '"pears": 4')]
    replies = [
        finish(outputs=["stock.json"]),
        [put("stock.json", "{"), finish(outputs=["stock.json"], evidence=both)],
        [put("stock.json", '{\n"apples": 3\n}'), finish(outputs=["stock.json"], evidence=both)],
        [put("stock.json", '{\n"apples": 3\n,\n"pears": 4\n}'), finish(outputs=["stock.json"])],
        [put("signed", ""), finish()],
    ]
    board = Project(service, saying({"stock-researcher": replies}))
    terms = {
        "must_haves": ["The apples.", "The pears."],
        "verify": ["test -s outputs/stock.json", "ls signed"],
    }
    board.add("stock", type="data", risk="low", retries=2, **terms)
    assert "`ls signed` fails" in board.until("stock", "escalated")["reason"]
    first, second, _ = (o["text"] for o in board.entries("stock", "observations"))
    assert "stock.json is not valid json" in first
    assert "Must-have 2 is not shown" in second and "Must-have 1" not in second
    assert len(board.entries("stock", "outputs")) == 3  # The first claim was refused.
    board.move("stock", "pending")
    board.until("stock", "done")
    assert board.entries("stock", "events")[-1]["by"] == "board"
    assert not board.entries("stock", "reviews")


def test_a_protocol_of_the_projects_own_and_researchs_check_of_sources(service):
    cites = [finish("It is so."), finish("Source: gone.md:3"), finish("**Sources:**\n- here.md")]
    claims = [
        finish("I wrote it."),
        [put("a.md", "Text"), finish()],
        [put("a.md", "## Usage"), finish()],
    ]
    board = Project(service, saying({"cite-researcher": cites, "doc-writer": claims}))
    (board.folder / "here.md").write_text("It is so.")
    (own := board.folder / ".folkmoot/protocols").mkdir(parents=True)
    (own / "Docs.toml").write_bytes(b'\xef\xbb\xbfSections = ["usage"]\r\n')
    for id, type, problems in (
        ("cite", "research", ("cites no source", "gone.md, which does not exist")),
        ("doc", "docs", ("has no output", "lacks the heading 'usage'")),
    ):
        board.until(board.add(id, type=type, risk="low"), "done")
        found = [o["text"] for o in board.entries(id, "observations")]
        assert all(problem in text for problem, text in zip(problems, found, strict=True))


def test_high_risk_takes_a_plan_review_a_debate_and_a_rebuttal(service):
    script = saying(
        {
            "big.approach.1-researcher": [answer("Guess.")],
            "big.plan_review.1-critic": [verdict("needs_revision", "Measure it.")],
            "big.approach.2-researcher": [answer("Measure twice.")],
            "big.plan_review.2-critic": [verdict()],
            "big-researcher": [finish("It is 7."), call("rebut", text="The unit is given.")],
            "big.for.1-advocate": [call("read_file", path="outputs/output-1.md"), answer("Sound.")],
            "big.against.1-challenger": [answer("No unit.")],
            "big.counter.1-advocate": [answer("It needs none.")],
            "big.judgment.1-judge": [verdict("needs_revision", "Give the unit.")],
            "big.reconsider.1-judge": [verdict(text="So it is.")],
        }
    )
    board = Project(service, script)
    board.add("big", type="data", risk="high")
    assert not board.until("big", "review", awaits="person")["doubts"]
    assert [(c["by"], c["kind"]) for c in board.entries("big", "comments")] == [
        *[("researcher", "approach")] * 2,
        ("advocate", "debate_argument"),
        ("challenger", "debate_argument"),
        ("advocate", "debate_rebuttal"),
        ("judge", "debate_judgment"),
        ("researcher", "rebuttal"),
        ("judge", "rebuttal_response"),
    ]
    reviews = board.entries("big", "reviews")
    assert [(r["by"], r["step"], r["verdict"], r["round"]) for r in reviews] == [
        ("critic", "plan_review", "needs_revision", 1),
        ("critic", "plan_review", "approved", 2),
        ("judge", "judgment", "needs_revision", 3),
        ("judge", "reconsider", "approved", 4),
    ]
    assert board.entries("big", "attempts")[0]["number"] > reviews[1]["number"]
    assert [task["id"] for task in service.api.get(board.path)["items"]] == ["big"]
    assert service.fm("task", "review", "big", "approved")["status"] == "done"


def test_a_deadlock_opens_a_meeting(service):
    rebuts = [finish(), *[call("rebut", text="No.")] * 2, finish("Mended.")]
    no = [verdict("needs_revision", "Wrong.")]
    script = {"d-researcher": rebuts, "d.review.1-critic": no, "d.review.2-critic": [verdict()]}
    board = Project(service, saying(script | {f"d.reconsider.{n}-critic": no for n in (1, 2)}))
    board.add("d", type="data")
    meeting = board.until("d", "waiting_human")["meeting"]
    service.event("meeting.opened", lambda event: event["data"]["meeting"] == meeting)
    shown = service.fm.text("meeting", "show", "d")[0]
    assert "still disagree after 3 reviews" in shown and "researcher, rebuttal: No." in shown
    assert "Wrong." in service.http.get(f"/meetings/{meeting}").text
    reviewer = Client(
        service.url, service.api.post("/api/users", name="rev", level="reviewer")["token"]
    )
    path = f"/api/meetings/{meeting}"
    reviewer.post(f"{path}/notes", text="Hm.")
    reviewer.post(f"{path}/decisions", decision="escalate")
    for attempt, said in (
        (lambda: reviewer.post(f"{path}/decisions", decision="accept"), "An owner can"),
        (lambda: board.move("d", "cancelled", reviewer), "waits for an owner"),
        (lambda: board.move("d", "done"), "decided in its meeting"),
        (lambda: service.decide(meeting, "fork"), "cannot fork"),
        (lambda: service.api.get(f"{path}/diff", target="main"), "has no branches"),
    ):
        with pytest.raises(Error, match=said):
            attempt()
    assert service.fm("meeting", "decide", meeting, "resume", "--prompt", "Mend it.")["closed"]
    board.until("d", "review", awaits="person")
    assert "Mend it." in service.api.get(f"{path}/record")["markdown"]


def test_no_way_leads_round_a_person(fm):
    service = Service(fm, "[board]\nworkers = []\nofficers = []\n")
    me = service.outsider("me", {"role": "worker", "handles": ["review", "plan", "judge"]})
    board = Project(service)

    def hand_in(id, **fields):
        board.move(id, "working", me)
        board.post(id, "outputs", me, title="Result", content="Here.")
        board.move(id, "review", me, **fields)

    hand_in(board.add("sure", assignee="me", risk="low"))
    board.until("sure", "done")
    hand_in(board.add("unsure", assignee="me", risk="low"), confidence=0.59)
    assert "only 0.59" in board.until("unsure", "review", awaits="person")["doubts"][0]
    hand_in(board.add("usual", assignee="me"))  # Its author is the only reviewer that there is.
    assert "other than an author" in board.until("usual", "review", awaits="person")["doubts"][0]

    board.add("top", assignee="me")
    part = board.add(who=me, parent="top", risk="low", assignee="me")
    assert board.get(part)["risk"] == "standard"
    for attempt in (
        lambda: board.post(part, "", me, changes={"risk": "low"}),
        lambda: board.add(who=me, parent="top", type="reply"),
        lambda: board.add(who=me, parent="top", verify=["true"]),
        lambda: board.post(
            "top", "handoff", me, done="a", decisions="b", next_steps="c", risks="d", needs="reply"
        ),
        lambda: board.post("top", "comments", me, kind="debate_judgment", text="Approved."),
        lambda: board.post("usual", "reviews", me, verdict="approved"),
    ):
        with pytest.raises(Error) as refusal:
            attempt()
        assert refusal.value.code == "denied"
    board.move("top", "cancelled")

    board.add("dire", assignee="me", risk="extreme")
    with pytest.raises(Error, match="is blocked"):
        board.post("dire", "claim", me)
    board.move("dire.approach.1", "working", me)
    board.move("dire.approach.1", "review", me, reason="Carefully.")
    task = board.until("dire", "waiting_human", awaits="approval")
    assert not task["attempts"] and "Carefully." in task["reason"]
    with pytest.raises(Error, match="waits for approval"):
        board.move("dire", "pending")
    board.move("dire", "paused")
    board.move("dire", "waiting_human")
    fm("approvals", "allow", board.get("dire")["checkpoint"])
    board.until("dire", "claimed")

    hand_in(board.add("rash", assignee="me", retries=0, verify=["sleep 1; false"]))
    assert board.move("rash", "done")["status"] == "review"
    assert "fails" in board.until("rash", "escalated")["reason"]


def test_a_must_have_that_a_run_dropped_comes_to_a_meeting(service):
    script = passing()
    script.say("generalist/c.review.1-critic", verdict("rejected", "It does not halve."))
    board = Project(service, script)
    board.add("c", type="code", must_haves=["It halves too."])
    service.decide(board.until("c", "waiting_human")["run"], "accept")
    meeting = eventually(lambda: board.get("c")["meeting"])
    assert not service.api.get(f"/api/projects/{board.id}/line")["added"]
    eventually(lambda: service.http.get(f"/api/meetings/{meeting}").is_success)
    service.decide(meeting, "accept")
    assert "main line" in board.until("c", "done")["reason"]


@pytest.mark.parametrize("paused", [False, True])
def test_a_task_that_changes_while_its_plan_waits_is_planned_again(service, paused):
    id = f"dire{paused:d}"
    script = {f"{id}.approach.{n}-researcher": [answer(f"Plan {n}.")] for n in (1, 2, 3)}
    script |= {f"{id}.plan_review.{n}-critic": [verdict()] for n in (1, 2, 3)}
    board = Project(service, saying(script | {f"{id}-researcher": [finish()]}))
    board.add(id, type="data", risk="extreme")
    follower = board.add(depends_on=[id])
    first = board.until(id, "waiting_human", awaits="approval")["checkpoint"]
    assert service.fm("task", "edit", id, "--priority", "high")["checkpoint"] == first

    for number, change in ((2, ("--title", "Drop it all")), (3, ("Drop the rest too.",))):
        if paused:
            board.move(id, "paused")
        service.fm("task", "edit", id, *change)
        if paused:
            board.move(id, "waiting_human")
        task = board.until(id, "waiting_human", awaits="approval")
        assert f"Plan {number}." in task["reason"] and task["checkpoint"] != first
    with pytest.raises(Error, match="withdrawn"):
        service.answer({"id": first}, "allow")
    assert not task["attempts"] and board.get(follower)["status"] == "blocked"

    board.post(id, "", changes={"risk": "low"})
    assert board.until(id, "done")["attempts"] == 1


def test_a_task_without_work_is_done_only_when_a_person_says_so_knowingly(service):
    fm, board = service.fm, Project(service)
    agent = service.outsider("decider", "reviewer")
    follower = board.add(depends_on=[board.add("idle")])
    board.move("idle", "waiting_human")
    assert "--without-work" in fm.error("task", "status", "idle", "done")
    with pytest.raises(Error, match="Only a person"):
        board.move("idle", "done", agent, without_work=True)
    board.move("idle", "review")
    assert "--without-work" in fm.error("task", "review", "idle", "approved")
    assert board.get(follower)["status"] == "blocked" and not board.entries("idle", "reviews")
    done = fm("task", "review", "idle", "approved", "--without-work")
    assert (done["status"], done["reason"]) == ("done", "It is done without work.")

    board.move(board.add(parent=board.add("hollow")), "cancelled")
    assert "--without-work" in fm.error("task", "status", "hollow", "done")
    assert fm("task", "status", "hollow", "done", "--without-work")["status"] == "done"
