"""Every route that writes: an edit overwrites nothing unseen, and creating overwrites nothing.

A new route fails the first test until it has its place here. The model's replies are scripted.
"""

import itertools
import os
import pty
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import pytest
from folkmoot.runtime.client import Client, Error
from folkmoot.runtime.operations.catalog import OPERATIONS
from support.board import KEEP, Project, frame, part, plan, saying
from support.script import RIGHT, online, opening, passing
from support.service import SHOUTER, eventually

TASK = "/api/projects/{project}/tasks/{task}"
NUMBERS = itertools.count(1)
# These add to something, answer a request by its id, or start work. They replace no field.
ADDS = f"""
    /api/runs /api/demo /api/runs/{{run}}/pause /api/runs/{{run}}/steer /api/runs/{{run}}/resume
    /api/runs/{{run}}/versions /api/meetings /api/meetings/{{meeting}}/questions
    /api/meetings/{{meeting}}/notes /api/approvals/{{id}} /api/snapshots /api/discoveries
    /api/goals/{{goal}}/messages /api/mail /api/messages /api/inbox/{{id}}/reply /api/content
    /api/runs/{{run}}/reproductions /api/history/verifications
    /api/trials /api/history/commits /api/history/replays /api/history/trials /api/doctor
    /api/verifications /api/feedback /api/me/link /api/projects/{{project}}/archive /api/store/gc
    {TASK}/comments {TASK}/outputs {TASK}/decisions {TASK}/observations {TASK}/resolutions
    {TASK}/checkpoints {TASK}/handoff {TASK}/claim {TASK}/decline
"""
# These change only what is the caller's own.
OWN = f"""
    /api/meetings/{{meeting}}/presence /api/mail/{{id}}/read /api/notifications/seen /api/groups
    /api/inbox/acknowledgements {TASK}/progress
"""
# The caller names just what goes: a token, or a file or a command for an agent's tool.
EXPLICIT = """
    /api/users/{name}/token /api/tools/{name} /api/meetings/{meeting}/tools/{name}
    /api/meetings/{meeting}/scratch/{branch}/commands /api/meetings/{meeting}/scratch/{branch}/stop
    /api/folders/commands /api/folders/stop
"""
# These compare with the folder itself, and have their tests beside its other rules.
ON_FOLDERS = """
    /api/runs/{run}/apply /api/projects/{project}/apply /api/trust /api/init
    /api/lessons/{lesson}/skill /api/projects/{project}/sync /api/projects/{project}/resolutions
    /api/projects/{project}/tasks/{task}/revert
"""
# A grant never changes, and its id is not used again.
FIXED = "DELETE /api/grants/{id}"


@dataclass
class Edit:
    """Two people have read `seen`. One posts `first`, and then the other `second`."""

    path: str
    read: Any
    seen: tuple[str, ...]
    first: dict
    second: dict
    other: tuple[str, dict] | None = None  # A field that `first` leaves alone, and its edit.


def name():
    return f"thing{next(NUMBERS)}"


def task(service, action, *rest, statuses=()):
    board = Project(service)
    id = board.add()
    for status in statuses:
        board.move(id, status)
        if status == "review":
            board.get(id, wait=60)
    return Edit(f"{board.path}/{id}/{action}".rstrip("/"), lambda: plain(service, id), *rest)


def plain(service, id):
    return service.api.get(f"/api/projects/-/tasks/{id}")


def task_terms(service):
    first, second = {"changes": {"risk": "low"}}, {"changes": {"risk": "high"}}
    return task(service, "", ("risk",), first, second, ("tags", {"changes": {"tags": ["a"]}}))


def task_status(service):
    return task(service, "status", ("version",), {"status": "paused"}, {"status": "cancelled"})


def task_review(service):
    first, second = {"verdict": "needs_revision", "text": "No."}, {"verdict": "approved"}
    statuses = ("claimed", "working", "review")
    return task(service, "reviews", ("version",), first, second, statuses=statuses)


def task_archive(service):
    first, second = {"archived": True}, {"archived": False}
    return task(service, "archive", ("archived",), first, second, statuses=["cancelled"])


def task_move(service):
    edit = task(service, "move", ("project",), {"to": "general"}, {"to": Project(service).id})
    edit.path = f"/api/projects/-/tasks/{edit.read()['id']}/move"
    return edit


def at(service, path, *rest):
    return Edit(path, lambda: service.api.get(path), *rest)


def project(service):
    other = ("provisional", {"provisional": True})
    path = f"/api/projects/{Project(service).id}"
    return at(service, path, ("description",), {"description": "A"}, {"description": "B"}, other)


def settings(service):
    first, second = {"strategy": {"tries": 7}}, {"strategy": {"tries": 8}}
    other = ("tokens", {"strategy": {"tokens": 7_654_321}})
    path = "/api/settings"
    return Edit(path, lambda: service.api.get(path)["strategy"], ("tries",), first, second, other)


def settings_file(service):
    text = service.api.get("/api/settings/file")["text"]
    first, second = {"text": f"{text}# One.\n"}, {"text": f"{text}# Two.\n"}
    return at(service, "/api/settings/file", ("version",), first, second)


def user(service):
    service.api.post("/api/users", name=(id := name()))
    read = listed(service, "/api/users", "name", id)
    return Edit(f"/api/users/{id}", read, ("level",), {"level": "reviewer"}, {"level": "owner"})


def lesson(service):
    path = f"/api/lessons/{service.api.post('/api/lessons', text=f'Count {name()}.')['id']}"
    first, second = {"text": "Count the sheep."}, {"text": "Count the goats."}
    return at(service, path, ("text",), first, second, ("kind", {"kind": "pitfall"}))


def skill_text(id, body):
    return {"text": f"---\nname: {id}\ndescription: Counting.\n---\n{body}\n"}


def skill(service):
    service.api.post(path := f"/api/skills/{(id := name())}", **skill_text(id, "Fingers."))
    return at(service, path, ("version",), skill_text(id, "Toes."), skill_text(id, "Beads."))


def budget(service):
    path = f"/api/goals/{service.api.post('/api/goals', text='Improve it.')['id']}"
    rest = ("tokens",), {"tokens": 1000}, {"tokens": 2000}, ("dollars", {"dollars": 3})
    return Edit(f"{path}/budget", lambda: service.api.get(path)["budget"], *rest)


def goal_plan(service):
    id = name()
    plans = [plan(part("a", 1, risk="standard")), KEEP, plan(part("b", 1, risk="standard")), KEEP]
    board = Project(service, saying({f"{id}-commander": [frame(), *plans]}))
    service.api.post("/api/goals", id=id, text="Improve it.", project=board.id)

    def read():
        eventually(lambda: service.api.get(f"/api/goals/{id}")["waits"] == "approval")
        return board.get(id)

    first, second = {"decision": "refuse", "text": "No."}, {"decision": "approve"}
    return Edit(f"/api/goals/{id}/decisions", read, ("version",), first, second)


def card(service):
    service.outsider(id := name())
    first, second = {"agent": id, "card": "viewer"}, {"agent": id, "card": "editor"}
    return Edit("/api/cards", lambda: service.agents()[id], ("version",), first, second)


def strategy(service):
    run = service.settled(service.begin(passing()))["run"]

    def adjust(**fields):
        return {"decision": "adjust-strategy", "strategy": fields}

    return Edit(
        f"/api/meetings/{run}/decisions",
        lambda: service.api.get(f"/api/runs/{run}")["strategy"],
        ("tries",),
        adjust(tries=4),
        adjust(tries=5),
        ("cognitive", adjust(cognitive=True)),
    )


def file(service, path, **place):
    place["path"] = "notes.txt"
    service.api.post(path, text="One.\n", **place)
    first, second = {"text": "One.\nTwo.\n", **place}, {"text": "Three.\n", **place}
    return Edit(path, lambda: service.api.get(path, **place)["file"], ("version",), first, second)


def folder_file(service):
    return file(service, "/api/folders", dir=str(Project(service).folder))


def scratch(service):
    return f"/api/meetings/{service.settled(service.begin(passing()))['meeting']}/scratch/main"


EDITS = {
    TASK: task_terms,
    f"{TASK}/status": task_status,
    f"{TASK}/reviews": task_review,
    f"{TASK}/archive": task_archive,
    f"{TASK}/move": task_move,
    "/api/projects/{project}": project,
    "/api/settings": settings,
    "/api/settings/file": settings_file,
    "/api/users/{name}": user,
    "/api/lessons/{lesson}": lesson,
    "/api/skills/{skill}": skill,
    "/api/goals/{goal}/budget": budget,
    "/api/goals/{goal}/decisions": goal_plan,
    "/api/cards": card,
    "/api/meetings/{meeting}/decisions": strategy,
    "/api/folders": folder_file,
    "/api/meetings/{meeting}/scratch/{branch}": lambda service: file(service, scratch(service)),
}


def named(path, key, first, second, listing=""):
    """Gives the path, two bodies that name one thing, and the path that shows it."""

    def make(service):
        thing = {key: name()}
        return path, thing | first, thing | second, listing or path

    return make


def new_project(service):
    (folder := service.fm.folder / name()).mkdir()
    (other := service.fm.folder / name()).mkdir()
    return named("/api/projects", "id", {"path": str(folder)}, {"path": str(other)})(service)


def new_plugin(service):
    sources = []
    for _ in range(2):
        (path := service.fm.folder / f"{name()}.py").write_text(SHOUTER)
        sources.append({"source": f"{path}:Shouter"})
    return named("/api/agents", "id", *sources)(service)


def new_skill(service):
    path = f"/api/skills/{(id := name())}"
    return path, skill_text(id, "Toes."), skill_text(id, "Beads."), path


def new_scratch_file(service):
    path = scratch(service)
    return named(path, "path", {"text": "A"}, {"text": "B"})(service)


def new_folder_file(service):
    place = {"dir": str(Project(service).folder)}
    listing = f"/api/folders?dir={place['dir']}"
    return named("/api/folders", "path", place, place | {"text": "B"}, listing)(service)


def new_checkout(service):
    (folder := Project(service).folder).joinpath("a.txt").write_text("A")
    snapshot = service.api.post("/api/snapshots", dir=str(folder))["snapshot"]
    place = {"dir": str(service.fm.folder / name())}
    return f"/api/snapshots/{snapshot}/checkout", place, place, f"/api/folders?dir={place['dir']}"


def new_backup(service):
    place = {"path": str(service.fm.folder / name())}
    return "/api/store/backups", place, place, "/api/users"


def new_lesson(service):
    first = {"text": f"Weigh {name()}."}
    return "/api/lessons", first, first | {"kind": "pitfall"}, "/api/lessons"


NIGHTLY = {"cron": "0 3 * * *", "title": "A"}
TASKS = "/api/projects/general/tasks"
CREATIONS = {
    "/api/projects": new_project,
    "/api/projects/{project}/tasks": named(TASKS, "id", {"title": "A"}, {"title": "B"}),
    "/api/goals": named("/api/goals", "id", {"text": "A"}, {"text": "B"}, f"{TASKS}?text=B"),
    "/api/schedules": named("/api/schedules", "id", NIGHTLY, NIGHTLY | {"title": "B"}),
    "/api/users": named("/api/users", "name", {"level": "viewer"}, {"level": "owner"}),
    "/api/agents": new_plugin,
    "/api/lessons": new_lesson,
    "/api/skills/{skill}": new_skill,
    "/api/folders": new_folder_file,
    "/api/meetings/{meeting}/scratch/{branch}": new_scratch_file,
    "/api/snapshots/{snapshot}/checkout": new_checkout,
    "/api/store/backups": new_backup,
}


def schedule_made_anew(service):
    service.api.post("/api/schedules", id=(id := name()), **NIGHTLY)

    def change():
        service.api.request("DELETE", f"/api/schedules/{id}")
        service.api.post("/api/schedules", id=id, **NIGHTLY | {"title": "B"})

    return f"/api/schedules/{id}", listed(service, "/api/schedules", "id", id), "terms", change


def user_added_anew(service):
    service.api.post("/api/users", name=(id := name()))

    def change():
        service.fm("user", "remove", id)
        service.api.post("/api/users", name=id)

    return f"/api/users/{id}", listed(service, "/api/users", "name", id), "added", change


def agent_with_a_new_card(service):
    service.outsider(id := name())

    def change():
        service.api.post("/api/cards", agent=id, card="viewer")

    return f"/api/agents/{id}", listed(service, "/api/agents", "id", id), "version", change


def scratch_with_a_new_file(service):
    path = scratch(service)
    return path, lambda: service.api.get(path), "tree", lambda: service.api.post(path, path="a")


def listed(service, path, key, id):
    return lambda: next((x for x in service.api.get(path)["items"] if x[key] == id), None)


# Each gives the path, a way to read the thing, the field that is seen, and another's change.
REMOVALS = {
    "/api/schedules/{id}": schedule_made_anew,
    "/api/users/{name}": user_added_anew,
    "/api/agents/{id}": agent_with_a_new_card,
    "/api/meetings/{meeting}/scratch/{branch}": scratch_with_a_new_file,
}


def test_every_route_that_writes_has_its_place():
    routes = {kind.ROUTE for kind in OPERATIONS.values() if not kind.ROUTE.startswith("GET")}
    posts = [*EDITS, *CREATIONS, *f"{ADDS} {OWN} {EXPLICIT} {ON_FOLDERS}".split()]
    deletes = {FIXED, *(f"DELETE {path}" for path in REMOVALS)}
    assert routes == {f"POST {path}" for path in posts} | deletes


@pytest.mark.parametrize("route", REMOVALS)
def test_a_removal_takes_no_change_that_its_sender_has_not_seen(service, route):
    path, read, field, change = REMOVALS[route](service)
    seen = {field: read()[field]}
    change()
    changed = read()
    with pytest.raises(Error, match=r"Someone has changed .* since you read it"):
        service.api.request("DELETE", path, {"seen": seen})
    for bad in ("", "[]", "{", '{"no_such_field": 1}', "[" * 2000):
        assert service.http.delete(path, params={"seen": bad}).status_code == 400
    assert read() == changed
    service.api.request("DELETE", path, {"seen": {field: changed[field]}})
    assert read() != changed


@pytest.mark.parametrize("route", EDITS)
def test_an_edit_overwrites_no_change_that_its_sender_has_not_seen(service, route):
    edit = EDITS[route](service)
    read = edit.read()
    seen = {field: read[field] for field in edit.seen}
    key = {"Idempotency-Key": name()}
    for _ in range(2):  # A repeat does not conflict with itself.
        answer = service.http.post(edit.path, json=edit.first | {"seen": seen}, headers=key)
        assert answer.status_code == 200, answer.text
    written = edit.read()
    assert written != read

    with pytest.raises(Error, match=r"Someone has changed .* since you read it") as refusal:
        service.api.post(edit.path, **edit.second, seen=seen)
    assert refusal.value.code == "conflict"
    with pytest.raises(Error, match="`seen` takes"):
        service.api.post(edit.path, **edit.second, seen={"no_such_field": 1})
    assert edit.read() == written

    if edit.other:
        field, body = edit.other
        service.api.post(edit.path, **body, seen={field: read[field]})
        both = edit.read()
        assert both[field] != read[field]
        assert all(both[kept] == written[kept] for kept in edit.seen)


@pytest.mark.parametrize("route", CREATIONS)
def test_creating_overwrites_nothing(service, route):
    path, first, second, listing = CREATIONS[route](service)
    service.api.post(path, **first)
    before = service.http.get(listing).raise_for_status().json()
    with pytest.raises(Error, match=r"already|taken|not (an )?empty"):
        service.api.post(path, **second)
    assert service.http.get(listing).json() == before


@pytest.mark.parametrize("make", [task_terms, lesson, folder_file, project])
def test_of_many_who_save_at_once_just_one_succeeds(service, make):
    edit = make(service)
    seen = {field: edit.read()[field] for field in edit.seen}

    def save(body):
        return service.http.post(edit.path, json=body | {"seen": seen}).status_code

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(save, [edit.first, edit.second] * 4)) == [200] + [409] * 7


def test_an_edit_is_not_refused_because_its_task_moves_meanwhile(service):
    board = Project(service)
    id = board.add(title="0")

    def move():
        for status in ("paused", "pending") * 15:
            board.move(id, status)

    with ThreadPoolExecutor(1) as pool:
        moving = pool.submit(move)
        for n in range(30):
            board.post(id, "", changes={"title": str(n + 1)}, seen={"title": str(n)})
        moving.result()
    assert board.get(id)["title"] == "30"


@pytest.mark.parametrize("was", [b"", b"a\r\nb\r\n", b"\xef\xbb\xbfa\nb\n"])
def test_a_save_keeps_the_form_of_a_file_and_sees_what_another_program_did(service, was):
    (path := Project(service).folder / "a.txt").write_bytes(was)
    place = {"dir": str(path.parent), "path": "a.txt"}
    seen = {"version": service.api.get("/api/folders", **place)["file"]["version"]}
    saved = service.api.post("/api/folders", **place, text="a\nc\n", seen=seen)
    assert path.read_bytes() == (was.replace(b"b", b"c") or b"a\nc\n")
    path.unlink()
    with pytest.raises(Error, match="Someone has removed"):
        service.api.post("/api/folders", **place, text="d", seen={"version": saved["version"]})
    assert not path.exists()


def test_a_plugin_that_is_attached_again_keeps_the_card_that_it_was_swapped_to(service):
    fm = service.fm
    (fm.folder / "loud.py").write_text(SHOUTER)
    attach = ("agent", "attach", "loud.py:Shouter", "--id", "loud")
    fm(*attach, "--card", "worker")
    assert "swapped" not in fm(*attach) and service.agents()["loud"]["role"] == "worker"
    fm("agent", "card", "loud", "plugin")
    assert fm(*attach)["swapped"] and fm(*attach, "--card", "worker")["swapped"]
    assert "has been swapped" in fm.error(*attach, "--card", "editor")
    assert service.agents()["loud"]["role"] == "plugin"
    assert fm("send", "loud", "hello", "--wait")["reply"] == "HELLO"


@pytest.mark.parametrize("in_a_run", [False, True])
def test_a_swap_replaces_anothers_swap_only_when_told_to(service, in_a_run):
    agent, role = name(), "worker"
    if in_a_run:
        agent, role = f"coder/{service.settled(service.begin(passing()))['run']}/main", "coder"
    else:
        service.outsider(agent)
    token = service.api.post("/api/users", name=(who := name()), level="owner")["token"]
    for prompt in ("Theirs.", "Theirs again."):
        card = {"role": role, "prompt": prompt}
        theirs = Client(service.url, token).post("/api/cards", agent=agent, card=card)["version"]
    assert f"Error: {who} has swapped" in service.fm.error("agent", "card", agent, role)
    assert service.api.get("/api/agent", agent=agent)["version"] == theirs
    assert service.fm("agent", "card", agent, role, "--replace")["version"] != theirs


def test_the_command_that_task_show_advises_accepts_only_the_work_that_it_showed(service):
    board = Project(service)
    id = board.add()
    for status in ("claimed", "working", "review"):
        board.move(id, status)
    eventually(lambda: board.get(id)["yours"])

    def advised():
        return service.fm.text("task", "show", id)[0].partition("Next: folkmoot")[2].split()

    command = advised()
    board.post(id, "outputs", title="late.md", content="Added after it was read.")
    assert "has changed since" in service.fm.error(*command)
    for stale in (("status", id, "done"), ("edit", id, "--risk", "low")):
        assert "has changed since" in service.fm.error("task", *stale, *command[-2:])
    assert service.fm(*advised())["status"] == "done"


def test_only_an_owner_gets_the_version_of_a_card(service):
    viewer = service.outsider(id := name(), "viewer")
    assert service.agents()[id]["version"]
    assert {agent["version"] for agent in viewer.get("/api/agents")["items"]} == {""}


def test_commands_replace_a_schedule_a_skill_or_a_pipeline_only_when_told_to(service):
    fm = service.fm
    add = ("task", "schedule", "add", "Weekly", "0 3 * * mon", "--type", "data")
    fm(*add, "Count.")
    assert "There is a schedule weekly already" in fm.error(*add, "Weigh.")

    for body in ("Toes.", "Beads."):
        (fm.folder / f"{body}md").write_text(skill_text("tally", body)["text"])
    fm("skill", "put", "tally", "Toes.md", "--replace")
    assert "--replace" in fm.error("skill", "put", "Tally", "Beads.md")
    assert "Beads." in fm("skill", "put", "Tally", "Beads.md", "--replace")["text"]

    id = Project(service).id
    fm("project", "set", id, "--pipeline", "code=feature")
    both = fm("project", "set", id, "--pipeline", "research=report")["pipelines"]
    assert both == {"code": "feature", "research": "report"}


def test_no_decision_drops_scratch_edits_unasked(service):
    run = service.settled(service.begin(passing()))["run"]
    copy = f"/api/meetings/{run}/scratch/main"
    service.api.post(copy, path=".gitignore", text="*.log\n")
    with pytest.raises(Error, match="is ignored"):
        service.api.post(copy, path="a.log", text="Lost.")
    service.api.post(copy, path="idea.py", text="x = 1\n")

    for verb in ("accept", "resume", "fork", "adjust-requirement", "terminate"):
        with pytest.raises(Error, match=r"main: \.gitignore, idea\.py"):
            service.decide(run, verb, target="main", prompt="Go.")
    assert "--drop-edits" in service.fm.error("meeting", "decide", run, "accept")
    assert service.fm("meeting", "decide", run, "accept", "--drop-edits")["closed"]


def edited_meeting(service):
    view = service.settled(service.begin(passing()))
    service.api.post(f"/api/meetings/{view['meeting']}/scratch/main", path="idea.py", text="x")
    return view["run"], view["meeting"]


def assert_it_says_where_the_edits_are(service, meeting):
    eventually(lambda: not service.api.get(f"/api/meetings/{meeting}")["open"])
    command = f"meeting show {meeting} --diff scratch/main"
    shown = " ".join(service.fm.text("meeting", "show", meeting)[0].split())
    assert f"left unused, in main: idea.py. To see them: `folkmoot {command}`" in shown
    assert "+++ b/idea.py" in service.fm.text(*command.split())[0]


def test_a_follow_up_asks_before_it_leaves_scratch_edits(service):
    run, meeting = edited_meeting(service)
    assert "main: idea.py" in service.fm.error("run", "--continue", run, "Faster.")
    assert service.api.get(f"/api/meetings/{meeting}")["open"]
    service.api.post(f"/api/runs/{run}/versions", requirement="Faster.", drop_edits=True)
    assert_it_says_where_the_edits_are(service, meeting)


def test_ending_a_task_asks_before_it_leaves_scratch_edits(service):
    run, meeting = edited_meeting(service)
    tasks = service.api.get("/api/projects/-/tasks", limit=1000)["items"]
    (id,) = (task["id"] for task in tasks if task["run"] == run)
    for status in ("pending", "cancelled"):
        assert "main: idea.py" in service.fm.error("task", "status", id, status)
    service.fm("task", "status", id, "cancelled", "--drop-edits")
    assert_it_says_where_the_edits_are(service, meeting)


@pytest.mark.sandbox
def test_a_meeting_that_the_work_overtakes_says_which_scratch_edits_it_leaves(service):
    run = service.begin(opening().say("main", online("true")).code("main", RIGHT))
    request = service.request(run)
    meeting = service.api.post("/api/meetings", run=run)["meeting"]
    service.api.post(f"/api/meetings/{meeting}/scratch/main", path="idea.py", text="x")
    service.answer(request, "deny")
    assert_it_says_where_the_edits_are(service, meeting)
    assert service.settled(run)["meeting"] not in (None, "", meeting)


def test_a_terminal_asks_before_it_drops_scratch_edits(service):
    ours, theirs = pty.openpty()
    arguments = service.fm.run_arguments(passing())
    process = service.fm.start(*arguments, "--yes", stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)

    def until(prompt):
        shown = b""
        while prompt.encode() not in shown:
            shown += os.read(ours, 1)

    until("Your decision")
    meeting = service.api.get("/api/meetings", open=True)["items"][0]["id"]
    service.api.post(f"/api/meetings/{meeting}/scratch/main", path="idea.py", text="x")
    for answer, prompt in ((b"n\n", "Your decision"), (b"y\n", "Apply it to your directory")):
        os.write(ours, b"accept\n")
        until("main: idea.py")
        until("Go on all the same?")
        os.write(ours, answer)
        until(prompt)
    os.write(ours, b"n\n")
    until("When you are ready")
    assert process.wait() == 0
    os.close(ours)


def test_a_meeting_that_takes_anothers_place_keeps_its_scratch_edits(service):
    view = service.settled(service.begin(passing()))
    service.api.post(f"/api/meetings/{view['meeting']}/scratch/main", path="idea.py", text="x")
    second = service.api.post("/api/meetings", run=view["run"], spec=True)["meeting"]
    assert second != view["meeting"]
    kept = service.api.get(f"/api/meetings/{second}/scratch/main", path="idea.py")
    assert kept["file"]["text"] == "x"
