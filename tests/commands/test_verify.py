"""`folkmoot verify`, from the installed command. The models' replies are scripted."""

import json
import shlex
import signal
import subprocess
import sys
from contextlib import closing

import pytest
from folkmoot.actors.agents.messages import ACTIVITY
from folkmoot.actors.runs.records import RUNS
from folkmoot.storage.content import contexts
from folkmoot.storage.db.store import Store
from support.files import commit, git, picture, write
from support.script import GIVE_UP, Script, call, hand_in, put, shell, spec
from support.service import Service, eventually

REQUIREMENT = "Add double(n) to calc. It returns twice the number."
HALF = "def half(n):\n    return n / 2\n"
OLD_TEST = "from calc import half\n\n\ndef test_half():\n    assert half(3) == 1.5\n"
RIGHT = f"{HALF}\n\ndef double(n):\n    return n * 2\n"
WRONG = f"{HALF}\n\ndef double(n):\n    secret_body = n + 2\n    return secret_body\n"
OWN_TEST = "from calc import double\n\n\ndef test_secret_own():\n    assert double(2) == 4\n"
BLIND = "from calc import double\n\n\ndef test_five():\n    assert double(5) == 10\n"
INVENTION = "\n\ndef test_none():\n    assert double(None) == 0\n"
BLIND_FILE = "tests/test_blind.py"


@pytest.fixture(autouse=True)
def base(repo):
    commit(write(repo, {"calc.py": HALF, "tests/test_half.py": OLD_TEST}))
    git(repo, "branch", "-m", "main")
    git(repo, "checkout", "-q", "-b", "work")


def verify(fm, *flags, status=0):
    return fm("verify", "--repo", fm.repo, *flags, status=status)


def with_model(fm, script, *flags, status=0, requirement=REQUIREMENT):
    model = script.save(fm.folder / "replies.jsonl")
    return verify(fm, requirement, "--model", model, *flags, status=status)


def opening(tests=BLIND, names=("test_five",)):
    return Script().say("pm", spec()).say("tester", put(BLIND_FILE, tests), hand_in(*names))


def reads(*findings, quote="It returns twice the number"):
    readings = [
        {"test": number, "finding": finding, "quote": quote, "reason": "So it says."}
        for number, finding in enumerate(findings, 1)
    ]
    return call("check_failures", readings=readings)


def conclusions(fm, report):
    with closing(Store(fm.home / "store")) as store, store.read() as txn:
        checks = RUNS.get(txn, report["run"]).verification.failure_checks
    return [(each.branch, each.test.rpartition(":")[2], each.conclusion) for each in checks]


def heard(fm, report):
    """All that each agent was told, by the first part of its address and the last."""
    with closing(Store(fm.home / "store")) as store, store.read() as txn:
        return {
            each.address.replace(f"/{report['run']}", ""): "\n".join(
                message.text for message in contexts.window(store, each.context)
            )
            for each in ACTIVITY.values(txn, f"{report['run']}|")
        }


def test_with_no_requirement_it_calls_no_model_and_leaves_nothing_behind(fm, repo, provider):
    fm.env |= {"OPENAI_API_KEY": "unused", "OPENAI_BASE_URL": provider.url}
    assert verify(fm, status=1)["error"] == "no_change"
    write(repo, {"calc.py": RIGHT, "tests/test_own.py": OWN_TEST})
    before = picture(repo), picture(repo / ".git")
    report = verify(fm)
    assert report["verdict"] == "verified" and not heard(fm, report)
    assert (picture(repo), picture(repo / ".git")) == before

    # The change's own settings would run no old test.
    weakening = '[tests]\ninvocation = "python -m pytest tests/test_own.py"\nbaseline = false\n'
    write(repo, {"calc.py": RIGHT.replace("n / 2", "n // 2"), "folkmoot.toml": weakening})
    out, err = fm.text("verify", "--repo", repo, status=3)
    assert "test_half" in out and (out + err).count("folkmoot.toml") == 1
    assert "folkmoot.toml did not count" in out and not provider.requests

    # A refused decision opens no meeting.
    decide = ("meeting", "decide", report["run"])
    assert "has no coder" in fm.error(*decide, "resume", "--target", "change")
    assert "needs a strategy" in fm.error(*decide, "fork")
    assert "no branch 'b9'" in fm.error(*decide, "accept", "--target", "b9")
    assert not fm("status")["waiting"]

    assert [(run["state"], run["meeting"]) for run in fm("status")["items"]] == [
        ("concluded", None)
    ] * 2
    assert not fm("task", "list")["items"] and not fm("inbox")["items"]
    fm("gc")
    assert len(fm("status")["items"]) == 2
    fm("search", "criteria")
    fm.settings("[store]\nverification_days = 0\n")
    fm("gc")
    assert not fm("status")["items"] and fm("check")["ok"]


def test_a_wrong_change_is_refuted_blind_and_then_repaired(fm, repo):
    commit(write(repo, {"calc.py": WRONG}))
    git(repo, "tag", "newest")
    write(repo, {"tests/test_own.py": OWN_TEST, "AGENTS.md": "secret_advice"})
    look = shell(
        f"git log --all -p; git show work newest; git cat-file --batch-all-objects --batch; "
        f"cat {repo}/*.* {repo}/tests/*; git -C {repo} show work"
    )
    script = Script().say("pm", look).say("pm", spec()).say("tester", look)
    script.say("tester", put(BLIND_FILE, BLIND), hand_in("test_five"))
    script.say("pm/failures-1", look).say("pm/failures-1", reads("required"))
    report = with_model(fm, script.code("change.1", RIGHT), "--fix", status=3)
    assert conclusions(fm, report) == [("change", "test_five", "required")]
    told = heard(fm, report)
    for agent in ("pm", "tester", "pm/failures-1"):
        assert "def double(n): ..." in told[agent] and "return n / 2" in told[agent]
        assert "secret_" not in told[agent] or fm.env.get("FOLKMOOT_SANDBOX_ENABLED")
    assert "test_five" in told["coder/change.1"] and "double(5) ==" not in told["coder/change.1"]

    (failure,) = [f for f in report["changes"][0]["findings"] if f["kind"] == "blind_failure"]
    assert "assert 7 == 10" in fm(*shlex.split(failure["command"])[1:], status=3)["output"]

    run = report["run"]
    assert fm("apply", run, "--tests-only")["added"] == [BLIND_FILE]
    assert (repo / "calc.py").read_text() == WRONG
    fm("apply", run, "--undo")
    fm("meeting", "decide", report["meeting"], "accept")
    applied = fm("apply", run)
    assert (applied["added"], applied["modified"]) == ([BLIND_FILE], ["calc.py"])
    assert (repo / "calc.py").read_text() == RIGHT
    assert (repo / "tests/test_own.py").read_text() == OWN_TEST
    fm("apply", run, "--git-branch", "mended")
    assert git(repo, "rev-parse", "mended^") == git(repo, "rev-parse", "work")
    assert git(repo, "show", "mended:tests/test_own.py") == OWN_TEST.strip()
    assert fm("report", run, status=3)["verdict"] == "refuted"


def test_a_testers_invention_and_a_pms_name_are_not_the_authors_bug(fm, repo):
    write(repo, {"calc.py": RIGHT})
    made_up = spec(contract=[{"path": "calc.py", "signatures": "def twofold(n): ..."}])
    script = Script().say("pm", made_up).say("pm", spec())
    script.say("tester", put(BLIND_FILE, BLIND + INVENTION), hand_in("test_five", "test_none"))
    script.say("pm/failures-1", reads("test_invented"))
    script.say("tester", put(BLIND_FILE, BLIND), hand_in("test_five"))
    report = with_model(fm, script)
    assert conclusions(fm, report) == [("change", "test_none", "invented")]
    assert "The contract has twofold" in heard(fm, report)["pm"]


def test_a_criterion_that_the_pm_invented_is_taken_out(fm, repo):
    write(repo, {"calc.py": RIGHT})
    covers = [{"test": "test_five", "criterion": 1}, {"test": "test_none", "criterion": 2}]
    script = Script().say("pm", spec(criteria=["It doubles.", "None gives 0."]))
    script.say("tester", put(BLIND_FILE, BLIND + INVENTION), call("submit_tests", tests=covers))
    script.say("pm/failures-1", reads("criterion_invented")).say("pm", spec())
    script.say("tester", put(BLIND_FILE, BLIND), hand_in("test_five"))
    assert len(with_model(fm, script)["changes"][0]["criteria"]) == 1


def test_an_old_test_that_the_spec_forgot_may_be_rewritten(fm, repo):
    rounded = OLD_TEST.replace("1.5", "1")
    write(repo, {"calc.py": RIGHT.replace("n / 2", "n // 2"), "tests/test_half.py": rounded})
    script = opening().say("pm/failures-1", reads("contradicted", quote="half rounds down"))
    script.say("tester", put("tests/test_half.py", rounded), hand_in("test_five", "test_half"))
    report = with_model(fm, script, requirement=f"{REQUIREMENT} And half rounds down.")
    assert conclusions(fm, report) == [("change", "test_half", "superseded")]


def test_several_heads_meet_one_set_of_tests_and_one_is_picked(fm, repo):
    heads = {"right": RIGHT, "wrong": WRONG, "other": RIGHT.replace("double", "twice")}
    for name, source in heads.items():
        git(repo, "checkout", "-q", "-b", name, "main")
        commit(write(repo, {"calc.py": source}))
    git(repo, "checkout", "-q", "main")
    script = opening().say("pm/failures-1", reads("required"))
    flags = [f"--head={name}" for name in heads]
    report = with_model(fm, script, *flags, requirement="It returns twice the number.")
    verdicts = {change["name"]: change["verdict"] for change in report["changes"]}
    assert verdicts == {"right": "verified", "wrong": "refuted", "other": "unverified"}
    fm("meeting", "decide", report["run"], "accept", "--target", "change1")
    fm("apply", report["run"])
    assert (repo / "calc.py").read_text() == RIGHT and (repo / BLIND_FILE).exists()


def test_a_name_that_was_asked_for_must_be_there_and_a_repair_can_fork_later(fm, repo):
    write(repo, {"calc.py": RIGHT.replace("double", "twice")})
    script = opening().say("pm/failures-1", reads("required", "required", quote="Add double(n)"))
    report = with_model(fm, script.code("f1", RIGHT), status=3)
    decided = fm("meeting", "decide", report["run"], "fork", "--prompt", "Rename it.")
    assert {b["id"]: b["passes"] for b in decided["branches"]} == {"change": False, "f1": True}


def test_a_requirement_that_is_added_later_judges_the_same_change(fm, repo):
    write(repo, {"calc.py": RIGHT, "tests/test_own.py": OWN_TEST})
    report = verify(fm, "--faults", "1")
    assert "Planted faults" in json.dumps(report)
    write(repo, {"calc.py": WRONG})
    model = opening().save(fm.folder / "replies.jsonl")
    report = fm("run", "--continue", report["run"], REQUIREMENT, "--model", model)
    assert [each["status"] for each in report["changes"][0]["criteria"]] == ["met"]


def test_what_could_not_be_checked_is_not_verified(fm, repo):
    write(repo, {"calc.py": RIGHT, "tests/test_own.py": OWN_TEST})
    assert "no model" in json.dumps(verify(fm, REQUIREMENT, status=4))
    script = Script().say("pm", spec()).say("tester", GIVE_UP).say("pm/change-review-1", GIVE_UP)
    assert "tester could not" in json.dumps(with_model(fm, script, status=4))
    write(repo, {"calc.py": WRONG})
    script = opening().say("pm/failures-1", reads("required", quote="Words of its own"))
    assert with_model(fm, script, status=4)["verdict"] == "unverified"
    commit(write(repo, {"tests/test_half.py": "import nowhere\n", "tests/test_own.py": ""}))
    write(repo, {"calc.py": RIGHT})
    assert "nowhere" in json.dumps(verify(fm, "--base", "HEAD", status=4))


def test_trust_and_cards_are_those_of_the_base(fm, repo):
    card = 'role = "pm"\nprompt = "The {} card."\n'
    commit(write(repo, {"folkmoot.toml": 'cards = ["pm.toml"]\n', "pm.toml": card.format("base")}))
    write(repo, {"calc.py": RIGHT})
    assert "not trusted" in fm.error("verify", "--repo", repo, "--base", "HEAD")
    fm("trust", "--repo", repo)
    write(repo, {"pm.toml": card.format("change's")})
    report = with_model(fm, opening(), "--base", "HEAD")
    assert "The base card." in heard(fm, report)["pm"]


def test_a_change_gets_the_dependency_that_it_adds(fm, repo):
    setup = "cp requirements.txt $DEPS/installed.py"
    commit(write(repo, {"folkmoot.toml": f'[tests]\nsetup = "{setup}"\n', "requirements.txt": ""}))
    uses = "\n\ndef test_it():\n    from installed import new\n\n    assert new\n"
    write(
        repo,
        {"calc.py": RIGHT, "tests/test_own.py": OWN_TEST + uses, "requirements.txt": "new = 1"},
    )
    assert verify(fm, "--base", "HEAD", "--install")["verdict"] == "verified"
    write(repo, {"requirements.txt": "new = 2"})
    assert "--install" in fm.error("verify", "--repo", repo, "--base", "HEAD")


def test_the_folders_environment_serves_the_base_and_the_change_each_its_own_code(fm, repo, kind):
    git(repo, "rm", "-q", "calc.py")
    commit(write(repo, {"src/calc.py": HALF}))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", repo / ".venv"], check=True)
    packages = next((repo / ".venv").glob("lib/*/site-packages"))
    write(packages, {"editable.pth": f"{repo}/src\n{pytest.__path__[0]}/..\n"})
    fm.settings(f"[sandbox]\nread = ['{sys.prefix}']\n")
    write(repo, {"src/calc.py": WRONG.replace("n / 2", "0")})
    look = shell(
        f"python -c 'import calc; print(open(calc.__file__).read())'; cat {repo}/src/*.py src/*.py"
    )
    script = Script().say("pm", look).say("pm", GIVE_UP)
    report = with_model(fm, script, "--base", "HEAD", status=3)
    told = heard(fm, report)["pm"]
    assert "return n / 2" in told and "secret_" not in told


def test_an_installed_copy_of_the_change_is_neither_read_nor_tested(fm, repo, kind):
    git(repo, "rm", "-q", "calc.py")
    commit(write(repo, {"lib/calc/__init__.py": HALF, "lib/fast.c": "", ".gitignore": "*.so\n"}))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", repo / ".venv"], check=True)
    packages = next((repo / ".venv").glob("lib/*/site-packages"))
    broken = WRONG.replace("n / 2", "0")
    origin = json.dumps({"url": repo.as_uri(), "dir_info": {}})
    write(packages, {"pytest.pth": f"{pytest.__path__[0]}/..\n", "calc/__init__.py": broken})
    write(
        packages / "calc-1.dist-info", {"RECORD": "calc/__init__.py,,", "direct_url.json": origin}
    )
    fm.settings(f"[sandbox]\nread = ['{sys.prefix}']\n")
    write(repo, {"lib/calc/__init__.py": broken, "lib/fast.c": "int n;", "lib/fast.so": "secret_"})
    look = shell(f"cat lib/calc/*.py lib/*.so; grep -rh secre[t] .venv/lib/ {packages}/calc/*.py")
    report = with_model(fm, Script().say("pm", look).say("pm", GIVE_UP), "--base", "HEAD", status=3)
    told = heard(fm, report)["pm"]
    assert "return n / 2" in told and "secret_" not in told
    assert "they do not test lib/fast.c" in json.dumps(report)


def test_a_patch_is_verified_after_an_interruption_and_through_a_service(fm, repo):
    gate = fm.folder / "gate"
    gate.mkdir()
    fm.settings(f"[sandbox]\nread = ['{gate}']\n")
    waits = f"import os, time\nwhile not os.path.exists('{gate}/open'):\n    time.sleep(0.05)\n"
    commit(write(repo, {"tests/conftest.py": waits}))
    write(repo, {"calc.py": RIGHT.replace("n / 2", "0")})
    patch = write(fm.folder, {"a.patch": git(repo, "diff") + "\n"}) / "a.patch"
    git(repo, "checkout", "-q", ".")
    process = fm.start("verify", "--repo", repo, "--patch", patch)
    run = process.stderr.readline().split()[1].rstrip(",")
    eventually(lambda: fm("status", run)["checks"])
    process.send_signal(signal.SIGINT)
    assert f"folkmoot resume {run}" in fm.finish(process, 130)[1]
    write(gate, {"open": ""})
    assert fm("resume", run, status=3)["verdict"] == "refuted"

    service = Service(fm, f"[sandbox]\nread = ['{gate}']\n")
    fm.env |= {"FOLKMOOT_URL": service.url, "FOLKMOOT_TOKEN": service.token}
    with patch.open() as stdin:
        out, _ = fm.finish(fm.start("verify", "--repo", repo, "--patch", "-", stdin=stdin), 3)
    assert "test_half" in out
    meeting = fm("report", run, status=3)["meeting"]
    parts = ("", "/changes", "/modules", "/questions", "/scratch", "/record.md")
    for page in (f"/runs/{run}", *(f"/meetings/{meeting}{part}" for part in parts)):
        assert service.http.get(page).status_code == 200, page
    service.stop()
