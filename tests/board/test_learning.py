"""What agents are told, and what is learned. The model's replies are scripted."""

import pytest
from folkmoot.runtime.client import Error
from support.board import Project, finish, saying
from support.script import GIVE_UP, RIGHT, TESTS, WRONG, Script, call, opening, passing
from support.service import Service

pytestmark = pytest.mark.sandbox
PITFALL = "The invoice export uses semicolons, so a comma parser reads one column."
SKILL = "\ufeff---\r\nName: Tally\r\ndescription: >\r\n  Count things.\r\n---\r\nUse your toes.\r\n"


def told(board, id):
    return board.get(id, "/context", number=board.entries(id, "injections")[-1]["number"])


def test_a_pitfall_reaches_similar_tasks_and_rises_and_falls_with_them(service):
    note = call("observe", text=PITFALL, lesson="pitfall")
    again = call("observe", text=PITFALL.upper().rstrip("."), lesson="pitfall")
    script = {"first-researcher": [[note, finish()]], "far-researcher": [finish()]}
    script |= {f"good{n}-researcher": [[again, finish()]] for n in range(4)}
    board = Project(service, saying(script | {f"bad{n}-researcher": [GIVE_UP] for n in range(5)}))

    def carry_out(id, title="Sum the exported invoices", end="done"):
        board.until(board.add(id, title=title, type="data", risk="low", retries=0), end)
        (lesson,) = service.api.get("/api/lessons", project=board.id)["items"]
        return lesson

    lesson = carry_out("first", "Parse the invoice export")
    assert (lesson["confidence"], lesson["origins"]) == (0.5, ["researcher on task first"])
    assert carry_out("far", "Choose a colour for the logo") == lesson
    assert PITFALL not in told(board, "far")["prompt"]
    with pytest.raises(Error, match="proven at"):
        service.api.post(f"/api/lessons/{lesson['id']}/skill")
    rising = [carry_out(f"good{n}")["confidence"] for n in range(4)]
    assert rising == sorted({*rising}) and rising[0] == 0.625
    assert (
        f"{PITFALL} [{lesson['id']}, from researcher on task first"
        in told(board, "good0")["prompt"]
    )

    skill = service.fm("lesson", "promote", lesson["id"], "--name", "invoices")
    board.add("next")
    assert (
        skill["status"] == "draft"
        and "load_skill" not in board.get("next", "/context", agent="writer")["prompt"]
    )
    service.fm("skill", "status", "invoices", "active")
    assert "invoices: The invoice" in board.get("next", "/context", agent="writer")["prompt"]
    service.api.post("/api/skills/invoices", status="deprecated")
    path, key = f"/api/lessons/{lesson['id']}/skill", {"Idempotency-Key": "promote"}
    twice = [service.http.post(path, json={"name": "bills"}, headers=key) for _ in range(2)]
    assert [answer.json()["name"] for answer in twice] == ["bills", "bills"]

    states = [carry_out(f"bad{n}", end="escalated")["state"] for n in range(5)]
    assert states == ["active"] * 3 + ["deprecated"] * 2
    assert PITFALL in told(board, "bad3")["prompt"] and PITFALL not in told(board, "bad4")["prompt"]
    assert service.fm("lesson", "retire", lesson["id"], "--undo")["confidence"] == 0.5
    service.fm("lesson", "edit", lesson["id"], "Invoices have a header row.")
    assert "a header row" in board.get("bad4", "/context")["prompt"]


def test_the_preview_is_what_the_model_gets_and_the_budget_trims_from_the_last(fm, provider):
    loads = [
        call("load_skill", name="tally"),
        call("read_board", task="far"),
        call("read_board", task="near"),
    ]
    model = provider.serve(fm, Script())
    provider.answer = lambda _: {"calls": loads if len(provider.requests) == 1 else [finish()]}
    service = Service(fm, f'model = "{model}"\n[board]\ncontext = 900\n')
    board = Project(service)
    for name, text in (("tally", SKILL), ("odd", "No head.")):
        (folder := board.folder / ".agents/skills" / name).mkdir(parents=True)
        (folder / "SKILL.md").write_bytes(text.encode())
    (board.folder / "sheep.md").write_text("Black sheep graze in the north field.")
    board.add("far", description="A far secret.")
    board.add("near", description="A near secret.")
    board.post("near", "outputs", title="Gate", content="The gate is shut.")
    board.add("count", title="Count the black sheep", type="data", risk="low", depends_on=["near"])
    board.add("long", description="Count the black sheep. " * 800)

    long = board.get("long", "/context", agent="researcher")
    kept = {piece["name"]: piece["kept"] for piece in long["pieces"]}
    assert 850 < long["tokens"] <= 900 and len(long["system"] + long["prompt"]) <= 4 * 900
    assert [kept[n] for n in ("common rules", "researcher", "terms", "skill tally")] == [
        "whole",
        "whole",
        "cut",
        "left out",
    ]
    board.move("count", "cancelled")
    for status in ("claimed", "working", "done"):
        board.move("near", status)
    preview = board.get("count", "/context")
    shown = fm.text("task", "context", "count")[0]
    assert "It shares words with the task" in shown and "The skill odd: It does not start" in shown
    board.move("count", "pending")
    board.until("count", "done")
    first, second = (request.body["messages"] for request in provider.requests)
    assert [message["content"] for message in first] == [preview["system"], preview["prompt"]]
    assert "north field" in preview["prompt"] and "toes" not in preview["prompt"]
    body, far, near = (message["content"] for message in second[-3:])
    assert (body, far) == ("Use your toes.", "far (pending): Do far")
    assert "The gate is shut." in near and "secret" not in near


def test_a_run_teaches_the_next_and_passes_on_no_blind_test(fm):
    tests = (
        TESTS
        + "\n\ndef test_more():\n    HIDDEN_marker_7 = 0\n    assert double(21) == int('42')\n"
    )
    script = opening(tests, ("test_two", "test_five", "test_more")).code("main", WRONG)
    why = {
        "observed": "Doubling fails.",
        "tried": "Adding two to the number.",
        "cause": "No HIDDEN_marker_7.",
    }
    script.say("main", call("fork", **why, directions=["Multiply the number by two"])).code(
        "b1", RIGHT
    )
    run = fm.run(script)
    fm(
        "meeting",
        "decide",
        run["meeting"],
        "accept",
        "--prompt",
        "Double it: assert double(21) == int('42')",
    )
    texts = [lesson["text"] for lesson in fm("lesson", "list")["items"]]
    assert len(texts) == 2 and not any("HIDDEN" in text or "21" in text for text in texts)
    fm("lesson", "add", "To double a number, mind the sign.")
    rerun = fm.run(passing())
    heard = fm.heard(rerun["branches"][0]["snapshot"])
    assert f"from branch main of run {run['run']}" in heard and "Multiply the number" in heard
    assert len(fm("task", "context", "t2", "--log")["pieces"]) == 3
    nodes = fm("tree", rerun["run"])["nodes"]
    newest = {node["author"].split("/")[0]: node["id"] for node in nodes}
    for role in ("pm", "tester"):  # They hear nothing of how a coder went about it.
        heard = fm.heard(newest[role])
        assert "Multiply the number" not in heard and "Adding two" not in heard
    assert "mind the sign" in fm.heard(newest["pm"])


def test_the_scribe_distils_across_tasks(fm):
    wider = {
        "kind": "pattern",
        "text": "Exports vary in their separators.",
        "sources": ["l1", "L2"],
    }
    script = {
        f"{id}-researcher": [[call("record_decision", text=text, grounds="Seen."), finish()]]
        for id, text in (("a", "Split invoices on tabs."), ("b", "Parse payroll by semicolons."))
    }
    service = Service(fm, "[board]\ndistil = 2\n")
    board = Project(
        service, saying(script | {"b.distil.1-scribe": [call("distil", lessons=[wider])]})
    )
    for id in "ab":
        board.until(board.add(id, type="data", risk="low"), "done")
    service.event("lesson.changed", lambda event: event["data"]["lesson"] == "l3")
    assert service.api.get("/api/lessons/l3")["origins"] == ["scribe, out of l1, l2"]


GERMANY = "Exports for Germany use semicolons."
OTHERS = (
    "Exports for France use semicolons.",
    "Exports for Germany do not use semicolons.",
    "Semicolons for Germany use exports.",
)


def test_a_lesson_that_a_person_adds_changes_no_other(service):
    board = Project(service)

    def add(text):
        return service.fm("lesson", "add", text, "-p", board.id)

    added = [add(text) for text in (GERMANY, *OTHERS)]
    assert "says that already" in service.fm.error("lesson", "add", GERMANY.lower(), "-p", board.id)
    added[0] = service.fm("lesson", "retire", added[0]["id"])
    added.append(add("Our exports for Germany use semicolons."))
    assert service.api.get("/api/lessons", project=board.id)["items"] == added[::-1]


def test_a_finding_is_merged_only_if_it_repeats_a_lesson_or_rewords_a_retired_one(service):
    board = Project(service)

    def learn(*texts):
        id = board.add()
        for text in texts:
            board.post(id, "observations", text=text, lesson="pitfall")
        board.move(id, "cancelled")
        return service.api.get("/api/lessons", project=board.id)["items"][::-1]

    found = learn(GERMANY, *OTHERS, "exports for  germany use the semicolons")
    assert [lesson["text"] for lesson in found] == [GERMANY, *OTHERS]
    (*_, wrong) = learn("Invoices always round the totals down.")
    service.api.post(f"/api/lessons/{wrong['id']}", state="retired")
    found = learn(
        "Our invoices round totals down.", opposite := "Invoices don't round totals down."
    )
    assert [lesson["text"] for lesson in found[4:]] == [wrong["text"], opposite]
