"""Marked strings are planted in a real service, and then looked for by everyone, everywhere.

The models' replies are scripted.
"""

import json
from types import SimpleNamespace

import access_rules as rules
import pytest
from crawling import READING, Crawl
from folkmoot.actors.board.records import NUMBERS
from folkmoot.actors.board.tasks.entries import ENTRIES, Injection
from folkmoot.actors.board.tasks.records import TASKS
from folkmoot.actors.cards import Card, Server
from folkmoot.actors.kernel import documents
from folkmoot.actors.settings.run import Hook, Models, RunSettings
from folkmoot.actors.settings.run import Tests as Settings
from folkmoot.runtime.client import Client
from folkmoot.runtime.config.masking import MASK, Masker, Secret
from folkmoot.runtime.config.secret_values import secrets_in
from folkmoot.runtime.home import identity
from folkmoot.storage.db.store import Store
from folkmoot.storage.errors import Error
from msgspec.structs import replace
from support.board import answer
from support.command import LEAN, Folkmoot
from support.files import write
from support.marks import heavy
from support.provider import Provider
from support.script import GIVE_UP, RIGHT, TESTS, WRONG, call, online, opening, passing
from support.service import Service, eventually

SECRETS = {
    "in tests.env": "Mark1InTestsEnv",
    "passed on to the tests": "Mark2PassedOn",
    "with an underscore, which Markdown escapes": "Mark8Underscore",
    "with a quote, which TOML escapes": "Mark9Quote",
    "that is short": "Mk10",
    "in a card's env": "mark-in-a-card",
    "in a card's command": "Mark4InACommand",
    "in an MCP server's URL": "Mark5InAServersUrl",
    "in a hook's URL": "Mark6InTheUrlOfAHook",
    "in models.base_url": "Mark7InBaseUrl",
}
# Each with those who may read it. `dana` is removed, and `new dana` then gets her name.
MAIL = {
    "MailToAWorker": {"ann"},
    "AnswerOfAWorker": {"ann"},
    "WhyItGaveUp": {"ann"},
    "MailToAnOutsider": {"ann", "worker"},
    "MailThatNeedsTheNetwork": {"ann"},
    "MailToDana": {"ann"},
    "MailFromDana": {"ann"},
    "MessageToDana": set(),
    "AnswerToDana": set(),
}
CALLERS = ("ann", "owner", "viewer", "new dana", "worker", "stranger", *heavy("editor"))
NOTHING_TO_SHOW = {
    "GET /static/{digest}/{name}",
    "GET /api/projects/{project}/patch",  # No task has been merged.
}
PRINTING = """

def test_prints():
    import os
    assert double(3) == 6, " ".join(os.environ[n] for n in ("SK_KEY", "API_TOKEN", "DEPLOY_KEY"))
"""
REPOSITORY = f"""[tests]
pass_env = ["DEPLOY_KEY"]
env.API_TOKEN = "{SECRETS["in tests.env"]}"
env.SK_KEY = "sk_{SECRETS["with an underscore, which Markdown escapes"]}"
env.DB_PASSWORD = "\\"{SECRETS["with a quote, which TOML escapes"]}\\"x"
env.PIN_TOKEN   = '{SECRETS["that is short"]}'
[models]
base_url = "http://me:{SECRETS["in models.base_url"]}@127.0.0.1:9/v1"
"""
COPIED = f"# {SECRETS['in tests.env']}\n"
SUPERVISOR = f"""role = "supervisor"
[[mcp]]
name = "far"
url = "http://127.0.0.1:9/mcp?access={SECRETS["in an MCP server's URL"]}"
tools = ["look"]
[[mcp]]
name = "near"
command = ["true", "--api-key", "{SECRETS["in a card's command"]}"]
env.ANYTHING = "{SECRETS["in a card's env"]}"
tools = ["look"]
"""


def worker_model(request):
    if "MailThatNeedsTheNetwork" in request.text:
        first = request.place[2] == 0
        return {"calls": [online("echo MailThatNeedsTheNetwork") if first else answer("No.")]}
    if "MailToAWorker" in request.text:
        return (
            {"calls": [call("comment", text="MailToAWorker")]}
            if request.place[2] == 0
            else {"calls": [answer("AnswerOfAWorker")]}
        )
    return {"calls": [call("give_up", tried="WhyItGaveUp", suggestion="None.")]}


def plant_secrets(service):
    write(service.fm.repo, {"folkmoot.toml": REPOSITORY})
    service.api.post("/api/trust", repo=str(service.fm.repo))
    service.api.post("/api/projects", id="app", path=str(service.fm.repo))
    script = opening(TESTS + PRINTING, ("test_two", "test_five", "test_prints"))
    script.code("main", COPIED + WRONG).say("main", GIVE_UP)
    failing = service.begin(script)
    accepted = service.begin(opening().code("main", COPIED + RIGHT))
    service.settled(accepted)
    service.decide(accepted, "accept")
    return service.settled(failing), accepted


def fill_the_board(service):
    """So that every page has something to show. Returns the values that routes then take."""
    api = service.api
    api.post("/api/projects/general/tasks", id="own", title="Mine", type="odd")
    api.post("/api/projects/general/tasks/own/outputs", title="notes.md", content=COPIED)
    api.post("/api/projects/general/tasks/own/status", status="escalated", reason=COPIED)
    lesson = api.post("/api/lessons", text="Exports need semicolons.", project="app")["id"]
    skill = "---\nname: exports\ndescription: How to export.\n---\nWith care.\n"
    write(service.fm.home, {"skills/exports/SKILL.md": skill})
    goal = api.post("/api/goals", text="Improve it.")["id"]
    service.event("task.escalated", lambda event: event["data"]["task"] == goal)
    return {"goal": [goal], "lesson": [lesson], "skill": ["exports"]}


def plant_mail(service, tokens):
    ann, dana, worker = (Client(service.url, tokens[name]) for name in ("ann", "dana", "worker"))
    ann.post("/api/mail", to="writer", title="MailToAWorker", text="MailToAWorker")
    ann.post("/api/mail", to="researcher", text="Something too hard.")
    ann.post("/api/mail", to="researcher", text="MailThatNeedsTheNetwork")
    eventually(lambda: ann.get("/api/mail")["unread"] == 3)
    ann.post("/api/mail", to="worker", text="MailToAnOutsider")
    ann.post("/api/mail", to="dana", text="MailToDana")
    dana.post("/api/mail", to="ann", text="MailFromDana")
    service.api.post("/api/messages", to="human://dana", text="MessageToDana")
    asked = dana.post("/api/messages", to="worker", text="Well?")["id"]
    worker.post(f"/api/inbox/{asked}/reply", text="AnswerToDana")
    assert dana.get(f"/api/messages/{asked}")["reply"] == "AnswerToDana"
    service.fm("user", "remove", "dana")
    tokens["new dana"] = service.fm("user", "add", "dana", "--level", "reviewer")["token"]
    return asked


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("privacy")
    write(folder, {"repo/README.md": "Hello.\n", "supervisor.toml": SUPERVISOR})
    with Folkmoot(folder, folder / "repo") as fm, Provider() as provider, Provider() as hook:
        provider.answer = worker_model
        hook.answer = lambda _: {}
        fm.env |= provider.env | {"DEPLOY_KEY": SECRETS["passed on to the tests"]}
        fm.env["FOLKMOOT_TESTS_ENV"] = json.dumps(LEAN)
        hook_url = hook.url + "/" + SECRETS["in a hook's URL"]
        service = Service(
            fm,
            f'model = "openai:scripted"\ncards = ["{folder}/supervisor.toml"]\n'
            "[service]\nrate = 100000\nheartbeat = 0.5\n"
            f'[[hooks]]\nurl = "{hook_url}"\nevents = ["task.*", "mail.*", "meeting.*"]\n',
        )
        tokens = {"owner": service.token, "stranger": ""}
        levels = {"ann": "reviewer", "dana": "reviewer", "viewer": "viewer"}
        for name, level in levels.items():
            tokens[name] = service.api.post("/api/users", name=name, level=level)["token"]
        for name in ("editor", "worker"):
            tokens[name] = service.api.post("/api/agents", id=name, card=name)["token"]
        run, accepted = plant_secrets(service)
        message = plant_mail(service, tokens)
        snapshot = run["branches"][0]["snapshot"]
        known = fill_the_board(service) | {
            "run": [run["run"], accepted],
            "meeting": [run["meeting"]],
            "branch": ["main"],
            "target": ["main"],
            "of": [f"meetings/{run['meeting']}/main"],
            "snapshot": [snapshot],
            "other": [snapshot],
            "ref": [f"{snapshot}#folkmoot.toml"],
            "path": ["folkmoot.toml", "calc.py"],
            "agent": ["coder/main", "tester", "worker"],
            "project": ["general"],
            "task": ["t1", "t2", "own"],
            "number": [1, 2, 3, 4],
            "mail": [f"m{number}" for number in range(1, 10)],
            "message": [message],
            "text": ["Mail", "double"],
        }
        yield SimpleNamespace(
            service=service, tokens=tokens, known=known, hook=hook, provider=provider, run=run
        )


@pytest.mark.parametrize("who", CALLERS)
def test_no_route_or_page_shows_what_is_not_the_callers(planted, who):
    crawl = Crawl(planted.service, planted.tokens[who], planted.known).everything()
    found = {mark: crawl.places_of(mark) for mark in (*MAIL, *SECRETS.values())}
    own = {mark for mark, readers in MAIL.items() if who in readers}
    if who == "owner":  # All but the hook's, which no route shows, are there to be found.
        own = set(SECRETS.values()) - {SECRETS["in a hook's URL"]}
    assert {mark: places[:5] for mark, places in found.items() if places and mark not in own} == {}
    assert [mark for mark in own if not found[mark]] == []
    if who == "ann":  # So a new route fails here until it is given something to show.
        readable = {route for route in READING if "reviewer" in rules.ROUTES[route]}
        assert readable - crawl.answered == NOTHING_TO_SHOW


def test_no_log_hook_or_backups_listing_holds_a_mark(planted):
    service = planted.service
    backup = service.fm.folder / "backup"
    said = service.fm.text("backup", backup)
    for type in ("mail.sent", "task.escalated"):
        eventually(lambda type=type: type in str([sent.body for sent in planted.hook.requests]))
    texts = {
        "the backup": f"{said} {list(backup.rglob('*'))}",
        "the service's log": json.dumps(service.log()),
        "the hook": str([request.body for request in planted.hook.requests]),
    }
    marks = (*MAIL, *SECRETS.values())
    assert [(place, mark) for place, text in texts.items() for mark in marks if mark in text] == []


def test_a_masked_secret_is_never_saved_over_the_real_one(planted):
    reviewer = Client(planted.service.url, planted.tokens["ann"])
    text = reviewer.get("/api/content", ref=planted.known["ref"][0])["content"]
    assert f'env.API_TOKEN = "{MASK}"' in text
    saving = {"path": "folkmoot.toml", "content": text}
    for arguments in (saving, json.dumps(saving)):
        with pytest.raises(Error, match="stands for a secret"):
            reviewer.post(
                f"/api/meetings/{planted.run['meeting']}/tools/write_file",
                branch="main",
                args=arguments,
            )
    cards = reviewer.get("/api/cards", limit=1000)["items"]
    card = next(view["card"] for view in cards if view["name"] == "supervisor")
    with pytest.raises(Error, match="stands for a secret"):
        planted.service.api.post("/api/cards", agent="worker", card=card)


@pytest.mark.sandbox
def test_a_worker_that_answers_mail_is_denied_a_permission_without_a_word_of_it(planted):
    (request,) = planted.service.api.get("/api/approvals", all=True)["items"]
    assert (request["command"], request["state"]) == ("a private mail", "denied")


def test_the_other_party_keeps_a_removed_persons_thread_and_cannot_reach_the_next(planted):
    ann = Client(planted.service.url, planted.tokens["ann"])
    mail = next(m for m in ann.get("/api/mail")["items"] if m["text"] == "MailFromDana")
    assert mail["sender"] == "human://dana (removed)"
    with pytest.raises(Error, match="nobody called"):
        ann.post("/api/mail", in_reply_to=mail["id"], text="Still there?")


def test_what_is_taken_for_a_secret():
    env = {"API_TOKEN": "plain/looking", "ANY": "a1b2c3d4e5f6a7b8", "KEY": "-----BEGIN\nline two\n"}
    env |= {"DATABASE_URL": "postgres://app:p%40ssword1@db/app", "PGPASSWORD": "postgres"}
    env |= {"DJANGO_SETTINGS_MODULE": "shop.settings.testing", "PYTHONPATH": "src/Shop2/packages"}
    env |= {"GIT_AUTHOR": "Some Body", "TZ": "Europe/Oslo", "USE_AUTH": "True"}
    setup = RunSettings(
        repo="/code/App20240101Backup1",
        origin="https://host/Team/App.git?private_token=abcd1234",
        tests=Settings(env=env, setup="NPM_TOKEN=$NPM_TOKEN npm ci --key-file keys/a.pem"),
        models=Models(base_url="https://a1b2c3d4e5@gateway/v1"),
        hooks=(Hook(url="https://chat/services/T01/B02/x1Y2z3A4b5C6d7E8"),),
    )
    anywhere = {
        *("plain/looking", "a1b2c3d4e5f6a7b8", "-----BEGIN", "line two", "abcd1234"),
        *("p%40ssword1", "p@ssword1", "a1b2c3d4e5", "x1Y2z3A4b5C6d7E8"),
        *("plain%2Flooking", "line%20two", "p%2540ssword1"),
    }
    assert secrets_in(setup) == {*map(Secret, anywhere), Secret("postgres", "PGPASSWORD")}
    server = Server(name="a", tools=("b",), command=("c", "-H", "Authorization: Bearer abcd1234"))
    assert secrets_in(Card(role="coder", prompt="The key Point1234 is", mcp=(server,))) == {
        Secret("abcd1234")
    }


def test_a_secret_is_masked_beside_what_msgpack_cannot_hold():
    value = {"text": ("\udcff Secret123", b"\xffSecret123"), "large": 10**30}
    shown = Masker([Secret("Secret123")]).hide(value)
    assert shown == {"text": (f"\udcff {MASK}", b"\xff" + MASK.encode()), "large": 10**30}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Use postgres.", "Use postgres."),
        ('PGPASSWORD   = "postgres"', 'PGPASSWORD   = "*"'),
        ("{'PGPASSWORD': 'postgres'} PGPASSWORD=postgres", "{'PGPASSWORD': '*'} PGPASSWORD=*"),
        ("mysql://app:app@db/app", "mysql://app:*@db/app"),
        (
            'pä"s\\(w)+rd pä\\"s\\\\(w)+rd p\\u00e4\\"s\\\\(w)+rd p%C3%A4%22s%5C%28w%29%2Brd',
            "* * * *",
        ),
        ("abcd1234 abcd1234-and-more", "* *"),
    ],
)
def test_where_a_secret_is_masked(text, shown):
    env = {"PGPASSWORD": "postgres", "DB": "mysql://app:app@db/app", "SECRET": 'pä"s\\(w)+rd'}
    env |= {"A_KEY": "abcd1234", "B_KEY": "abcd1234-and-more"}
    assert Masker(secrets_in(Settings(env=env))).hide(text) == shown.replace("*", MASK)


def test_a_viewer_gets_no_encoded_patch_by_a_bare_message(planted):
    viewer = Client(planted.service.url, planted.tokens["viewer"])
    asked = {"to": "desk", "topic": "export", "data": {"run": planted.known["run"][1]}}
    result = viewer.post("/api/messages", **asked, wait=60)["answer"]["data"]["result"]
    content = viewer.get("/api/content", ref=result)["content"]
    assert MASK in content["patch"] and content["patch_base64"] == MASK


def test_a_failed_check_shows_no_secret_of_a_project_that_has_had_no_run(fm):
    del fm.env["FOLKMOOT_TESTS_ENV"]
    write(fm.repo, {"folkmoot.toml": '[tests]\nenv.API_TOKEN = "Mark1InTestsEnv"\n'})
    service = Service(fm)
    service.api.post("/api/trust", repo=str(fm.repo))
    service.api.post("/api/projects", id="app", path=str(fm.repo))
    tasks = "/api/projects/app/tasks"
    service.api.post(tasks, id="a", title="A", verify=["echo $API_TOKEN; false"])
    for status in ("claimed", "working", "review"):
        service.api.post(f"{tasks}/a/status", status=status)
    service.event("task.failed")
    service.restart()
    viewer = Client(service.url, service.api.post("/api/users", name="val")["token"])
    thread = str(viewer.get(f"{tasks}/a/events"))
    assert MASK in thread and "Mark1" not in thread + str(service.log())


def test_nor_does_a_check_that_runs_no_command_and_quotes_the_work(fm):
    del fm.env["FOLKMOOT_TESTS_ENV"]
    write(fm.repo, {"folkmoot.toml": '[tests]\nenv.API_TOKEN = "Mark1InTestsEnv"\n'})
    service = Service(fm)
    service.api.post("/api/trust", repo=str(fm.repo))
    service.api.post("/api/projects", id="app", path=str(fm.repo))
    token = service.api.post("/api/agents", id="bot")["token"]
    task = "/api/projects/app/tasks/a"
    service.api.post("/api/projects/app/tasks", id="a", title="A", assignee="bot")
    service.restart()  # It now knows no secret of the project's.
    bot = Client(service.url, token)
    bot.post(f"{task}/status", status="working")
    bot.post(f"{task}/outputs", title="Result", content="lorem ipsum Mark1InTestsEnv")
    bot.post(f"{task}/status", status="review")
    service.api.get(task, wait=60)
    assert f"forbids this line: lorem ipsum {MASK}" in str(service.api.get(f"{task}/events"))


def test_a_snapshot_of_a_folder_shows_no_secret_of_its_settings_file(fm):
    text = '\ufeff[TESTS.ENV]\r\nAPI_TOKEN = "Mark1InTestsEnv"\r\nWHEN = 03:00:00\r\n'
    (fm.repo / "folkmoot.toml").write_bytes(text.encode())
    snapshot = fm("snapshot", "take", fm.repo)["snapshot"]
    service = Service(fm)
    viewer = Client(service.url, service.api.post("/api/users", name="val")["token"])
    shown = viewer.get(f"/api/snapshots/{snapshot}/files", path="folkmoot.toml")["file"]["text"]
    assert shown == text.replace("Mark1InTestsEnv", MASK)


def test_a_run_shows_no_secret_of_a_settings_file_that_it_did_not_use(fm):
    text = '[tests.env]\nAPI_TOKEN = "Mark1InTestsEnv"\n'
    write(fm.repo, {"tools/folkmoot.toml": text})
    run = fm.run(passing())
    service = Service(fm)
    viewer = Client(service.url, service.api.post("/api/users", name="val")["token"])
    snapshot = run["branches"][0]["snapshot"]
    file = viewer.get(f"/api/snapshots/{snapshot}/files", path="tools/folkmoot.toml")["file"]
    assert file["text"] == text.replace("Mark1InTestsEnv", MASK)


def test_content_with_named_readers_reaches_no_other_person(fm):
    service = Service(fm)
    ann, val = (
        Client(service.url, service.api.post("/api/users", name=name)["token"])
        for name in ("ann", "val")
    )
    named = service.api.share("For Ann", readers=["human://ann"])
    assert ann.pull(named) == service.api.pull(named) == "For Ann"
    assert val.pull(service.api.share("For all")) == "For all"
    with pytest.raises(Error, match="shared with others"):
        val.pull(named)


def test_mail_that_the_first_release_copied_into_a_task_is_cleared(fm):
    fm("mail", "send", "writer", "OldMail")
    store = Store(fm.home / "store")
    logged = documents.publish(store, "", "board", "OldMail")
    with store.write() as txn:
        task = TASKS.get(txn, "t1")
        task.definition = replace(task.definition, description="OldMail")
        task.meta.entry_count = 1
        TASKS.put(txn, "t1", task)
        entry = Injection(number=1, agent="writer", tokens=1, lessons=[], context=logged)
        ENTRIES.put(txn, f"t1|{1:016d}", entry)
        assert not NUMBERS.get(txn, "mail-cleared-from-tasks")
    store.close()
    service = Service(fm)
    shown = [service.api.get(f"/api/projects/-/tasks/t1{rest}") for rest in ("", "/events")]
    assert "OldMail" not in str(shown) and logged not in str(shown)


def test_a_token_from_the_environment_cannot_be_removed_or_renewed(fm):
    name = identity.local_person().removeprefix("human://")
    fm("user", "add", name, "--level", "owner")
    Service(fm)
    for verb in ("remove", "token"):
        assert "Change or unset that variable" in fm.error("user", verb, name)
    assert [user["name"] for user in fm("user", "list")["items"]] == [name]
