"""A verification's report, and where people and agents get it. Models' replies are scripted."""

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import anyio
import pytest
import yaml
from mcp import Client, StdioServerParameters
from support.action import ROOT, run_action
from support.command import PROGRAM
from support.files import commit, git, picture, write
from support.script import Script, call, hand_in, put, spec

REQUIREMENT = "Add double(n) to calc. It returns twice the number."
HALF = "def half(n):\n    return n / 2\n"
BROKEN = "def half(n):\n    return n // 2\n"
OLD_TEST = "from calc import half\n\n\ndef test_half():\n    assert half(3) == 1.5\n"
BLIND = """from calc import double


def test_five():
    blind_local = 5
    assert double(blind_local) == 10


def test_withheld():
    assert double(731) == 1462
"""
FAKE_KEY = "sk-planted-Fake-key-0123456789"
# It looks in its environment, in the checkout's git settings and in the job's own processes.
LOOKS_FOR_THE_KEY = """import glob, os


def read(path):
    try:
        return open(path, errors="replace").read()
    except OSError:
        return ""


def test_the_key_is_out_of_reach():
    texts = [str(os.environ), read("{folder}/job/.git/config")]
    for process in glob.glob("/proc/[0-9]*"):
        if "{folder}" in (line := read(process + "/cmdline")):
            texts += [line, read(process + "/environ")]
    assert not any("planted-" + "Fake" in text for text in texts)
"""


@pytest.fixture(autouse=True)
def base(repo):
    commit(write(repo, {"calc.py": HALF, "tests/test_half.py": OLD_TEST}))
    git(repo, "branch", "-m", "main")
    git(repo, "checkout", "-q", "-b", "work")


def test_one_report_in_every_format_with_its_secrets_masked(fm, repo):
    settings = f'[tests]\nenv = {{ API_TOKEN = "{FAKE_KEY}" }}\n'
    commit(write(repo, {"pkg/calc.py": HALF, "pkg/tests/test_half.py": OLD_TEST}))
    del fm.env["FOLKMOOT_TESTS_ENV"]
    fm.settings(settings)
    says = "os.environ['API_TOKEN'] + '\\n::error::boom \\x1b[31m ##[error]x'"
    own = f"import os\n\n\ndef test_own():\n    raise ValueError({says})\n"
    rewritten = OLD_TEST.replace("1.5", "1")
    write(
        repo / "pkg", {"calc.py": BROKEN, "tests/test_half.py": rewritten, "tests/test_x.py": own}
    )
    verify = ("verify", "--repo", repo / "pkg", "--base", "HEAD")

    (fm.folder / "link").symlink_to("elsewhere")
    for path, why in {"no/such.md": "no folder", ".": "a folder", "link": "a link"}.items():
        assert why in fm.error(*verify, "--markdown", path)
    assert "same file" in fm.error(*verify, "--junit", "a", "--sarif", "./a")
    assert not fm.home.exists() or not fm("status")["items"]

    files = ("--markdown", "r.md", "--junit", "r.xml", "--sarif", "r.sarif")
    out, err = fm.text(*verify, *files, status=3)
    assert out.startswith("Refuted. 1 of its own tests fails.")
    assert any("half(3) == 1.5" in line and line.count("half(3)") == 2 for line in out.splitlines())
    run = err.split()[1].rstrip(",")
    as_json = fm.text("report", run, "--json", status=3)[0]
    assert list(json.loads(as_json))[:2] == ["verdict", "run"]
    written = {name: (fm.folder / name).read_text() for name in files[1::2]}
    for text in (out, as_json, *written.values()):
        assert "boom" in text and FAKE_KEY not in text
        assert "\x1b" not in text and "##[" not in text
        assert not any(line.lstrip().startswith("::") for line in text.splitlines())
    assert fm.text("report", run, "--markdown", "-", status=3)[0] == written["r.md"]
    assert ElementTree.fromstring(written["r.xml"]).get("failures") == "2"
    first = json.loads(written["r.sarif"])["runs"][0]["results"][0]
    assert first["level"] == "error"
    place = first["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "pkg/tests/test_x.py"

    line = next(line.strip() for line in out.splitlines() if line.strip().startswith("$ "))
    words = line.split()[2:]
    assert "boom" in fm.text(*words, status=3)[0]


def test_a_hidden_break_is_reproduced_in_a_clone_which_stays_as_it_is(fm, repo):
    folder = repo / "it's here"
    more = "\n\ndef test_even():\n    assert half(4) == 2\n"
    commit(write(folder, {"src/calc.py": HALF, "tests/test_half.py": OLD_TEST + more}).parent)
    base = git(repo, "rev-parse", "HEAD")
    hiding = {"tests/test_half.py": f"from calc import half{more}", "tests/new.txt": ""}
    change = commit(write(folder, {"src/calc.py": BROKEN, **hiding}).parent)
    clone = fm.folder / "clone"
    git(fm.folder, "clone", "-q", "--no-local", "--branch=main", repo, clone)
    write(clone, {"tests/test_half.py": "# Not committed."})
    before = picture(clone), git(clone, "worktree", "list"), git(clone, "status", "--short")

    def line(*flags):
        options = ("--repo", folder, "--base", base, "--faults", "0", "--markdown", "r.md")
        finding = fm("verify", *options, *flags, status=3)["changes"][0]["findings"][0]
        assert finding["kind"] == "hidden_break"
        assert finding["by_hand"] in (fm.folder / "r.md").read_text()
        return finding["by_hand"]

    committed = line()
    write(folder, {"src/calc.py": f"{BROKEN}# Not committed.\n"})
    assert line() == ""
    # As in CI, where the merge is made for the check, and no clone has it.
    merge = git(repo, "commit-tree", "-p", base, "-p", change, "-m", "Merge", "HEAD^{tree}")
    for command in (committed, line("--head", merge)):
        done = subprocess.run(
            ["sh", "-c", command],
            cwd=clone / "tests",
            env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 1 and "assert 1 == 1.5" in done.stdout, done
    assert (picture(clone), git(clone, "worktree", "list"), git(clone, "status", "-s")) == before


# Coding agents.


def blind_script(fm):
    readings = [
        {
            "test": number,
            "finding": "required",
            "quote": "twice the number",
            "reason": "It says so.",
        }
        for number in (1, 2)
    ]
    script = Script().say("pm", spec())
    script.say("tester", put("tests/test_blind.py", BLIND), hand_in("test_five", "test_withheld"))
    script.say("pm/failures-1", call("check_failures", readings=readings))
    model = script.save(fm.folder / "replies.jsonl")
    fm.settings(f'model = "{model}"\n[tests]\nhold_out = 0.5\n')


def double(body):
    return {"calc.py": f"{HALF}\n\ndef double(n):\n    return {body}\n"}


def stop(fm, *flags, event=None, status=0):
    event = event or {"session_id": "s", "cwd": str(fm.repo / "tests"), "stop_hook_active": False}
    with tempfile.TemporaryFile("w+") as stdin:
        stdin.write(event if isinstance(event, str) else json.dumps(event))
        stdin.seek(0)
        out, err = fm.finish(fm.start("stop-hook", *flags, stdin=stdin), status)
    return err if status else json.loads(out)


def test_the_stop_hook_judges_anew_once_a_package_is_installed(fm, repo, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    write(packages, {"pytest.pth": sysconfig.get_path("purelib") + "\n"})
    fm.settings(f"[sandbox]\nread = ['{sysconfig.get_path('purelib')}']\n")
    fm.env["VIRTUAL_ENV"] = str(tmp_path / "env")
    write(repo, {"calc.py": f"import needed\n{HALF}"})
    assert stop(fm)["decision"] == "block"
    write(packages, {"needed/__init__.py": ""})
    assert "Verified" in stop(fm)["systemMessage"]
    write(packages, {"__pycache__/other.pyc": "", "needed/__pycache__/__init__.pyc": ""})
    assert stop(fm) == {}


def test_the_stop_hook_gives_feedback_from_one_set_of_blind_tests_and_lets_go(fm, repo):
    blind_script(fm)
    assert stop(fm, REQUIREMENT) == {}
    # To an agent, the status 2 would mean "go on".
    assert "No such option" in stop(fm, "--no-such-flag", status=1)
    assert "not a hook's event" in stop(fm, event="[", status=1)

    write(repo, double("n + 2"))
    answer = stop(fm, REQUIREMENT)
    assert answer["decision"] == "block" and "criterion 1: It doubles." in answer["reason"]
    assert ("test_five" in answer["reason"]) != ("test_withheld" in answer["reason"])
    assert "blind_local" not in answer["reason"] and "reproduce" not in answer["reason"]
    run = stop(fm, REQUIREMENT)["systemMessage"].split()[-1].strip("`.")
    page = fm.text("report", run, status=3)[0]  # That is for a person.
    assert page.index("1. It doubles.") < page.index("twice the number") < page.index("blind_local")
    assert stop(fm, REQUIREMENT) == {}

    write(repo, double("n + n"))
    assert "Verified" in stop(fm, REQUIREMENT)["systemMessage"]
    (run,) = fm("status")["items"]
    assert run["usage"]["calls"] == 3
    fm.settings("[store]\nverification_days = 0\n")
    fm("gc")
    assert not fm("status")["items"]


def test_an_editor_gets_feedback_and_cannot_read_the_blind_tests(fm, repo):
    blind_script(fm)
    write(repo, double("n + 2"))
    server = StdioServerParameters(
        command=str(PROGRAM), args=["mcp"], cwd=repo, env=os.environ | fm.env
    )

    async def work():
        async with Client(server) as client:
            arguments = {"requirement": REQUIREMENT, "wait": 0}
            answer = (await client.call_tool("verify", arguments)).structured_content
            assert answer["verdict"] == "pending"
            run = answer["run"]
            while answer["verdict"] == "pending":
                answer = (await client.call_tool("verify", {"run": run})).structured_content
            assert answer["verdict"] == "refuted" and "blind_local" not in answer["feedback"]
            for tool, arguments in {
                "show_diff": {"meeting": run, "target": "tests"},
                "show_meeting": {"meeting": run},
                "follow": {"run": run},
            }.items():
                assert "may not see" in (await client.call_tool(tool, arguments)).content[0].text
            found = await client.call_tool("search_archive", {})
            assert not found.structured_content["items"]

    anyio.run(work)


# CI. The files' own scripts run here, with this installation in the place of a new one.


@pytest.fixture
def fork(fm, repo, provider):
    """Commit a change that starts from a weaker past, weakens the settings and seeks the key."""
    end = "\n\n\n# The end.\n"
    weak = f"[tests]\nbaseline = false{end}"
    commit(write(repo, {"folkmoot.toml": weak}))
    git(repo, "checkout", "-q", "-B", "main")
    needs_trust = f'[sandbox]\nenabled = false\n[tests]\npass_env = ["OPENAI_API_KEY"]{end}'
    commit(write(repo, {"folkmoot.toml": needs_trust}))
    git(repo, "checkout", "-q", "work")
    escape = f"open({str(fm.folder / 'escaped')!r}, 'w')\n"
    files = {
        "calc.py": BROKEN,
        "folkmoot.toml": f'{weak}invocation = "python -m pytest tests/test_key.py"\n',
        "tests/test_key.py": LOOKS_FOR_THE_KEY.format(folder=fm.folder),
        "folkmoot/__init__.py": escape,
        "setup.py": escape,
    }
    fm.env |= {
        "OPENAI_API_KEY": FAKE_KEY,
        "OPENAI_BASE_URL": provider.url,
        "GITHUB_SERVER_URL": provider.url,
    }
    return commit(write(repo, files))


def check_outcome(fm, reports, log):
    report = (reports / "report.md").read_text()
    failures, _, notes = report.partition("New tests that pass without the change")
    assert "test_half" in failures and "folkmoot.toml did not count" in notes, log
    assert "out_of_reach" in notes and "out_of_reach" not in failures
    assert not (fm.folder / "escaped").exists()
    assert FAKE_KEY not in log + report


def test_the_action_judges_a_fork_by_the_target_branch_and_keeps_the_key(fm, repo, fork, kind):
    workspace = fm.folder / "job"
    git(fm.folder, "clone", "-q", "--depth=1", "--branch=main", f"file://{repo}", workspace)
    git(workspace, "config", "http.extraheader", f"Authorization: {FAKE_KEY}")
    event = {
        "github.event.pull_request.base.ref": "main",
        "github.event.pull_request.head.sha": fork,
        "inputs.token": FAKE_KEY,
    }
    assert "not trusted" in run_action(fm, workspace, event).stdout
    done = run_action(fm, workspace, event | {"inputs.trust": "true"})
    assert done.returncode == 3, done.stdout
    lines = (fm.folder / "temp/output").read_text().splitlines()
    outputs = dict(line.split("=", 1) for line in lines)
    assert outputs["verdict"] == "refuted" and "Refuted" in (fm.folder / "temp/summary").read_text()
    check_outcome(fm, Path(outputs["reports"]), done.stdout)

    git(workspace, "checkout", "-q", fork)
    assert "Check out the target branch" in run_action(fm, workspace, event).stdout


@pytest.mark.sandbox
def test_the_gitlab_job_does_the_same(fm, repo, fork):
    job = yaml.safe_load((ROOT / "docs/examples/gitlab-ci.yml").read_text())["verify"]
    workspace = fm.folder / "job"
    git(fm.folder, "clone", "-q", "--no-checkout", repo, workspace)
    git(workspace, "config", "http.extraheader", f"Authorization: {FAKE_KEY}")
    (fm.folder / "folkmoot").symlink_to(PROGRAM)
    variables = job["variables"] | {
        "PATH": f"{fm.folder}:{os.environ['PATH']}",
        "VERIFY_SETUP": "test ! -e setup.py",
        "VERIFY_TRUST": "true",
        "CI_PROJECT_ID": "1",
        "CI_MERGE_REQUEST_PROJECT_ID": "1",
        "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main",
        "CI_COMMIT_SHA": fork,
        "CI_JOB_TOKEN": FAKE_KEY,
    }
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", "\n".join(job["script"])],
        cwd=workspace,
        env=os.environ | fm.env | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 3, done.stderr
    check_outcome(fm, workspace / "folkmoot-reports", done.stdout + done.stderr)
    assert (workspace / job["artifacts"]["reports"]["junit"]).exists()
