import json
import os

import pytest
from folkmoot.actors.sandbox import sandboxes
from support.command import branches
from support.files import picture, write
from support.script import RIGHT, SUBMIT, Script, opening, passing, put


def test_the_demo_forks_and_follows_its_example(fm):
    out, err = fm.text("demo", "--dir", "demo", "--json")
    passes = {name: branch["passes"] for name, branch in branches(json.loads(out)).items()}
    assert passes == {"main": False, "b1": False, "b2": True, "b3": False}
    assert "replayed" in err and "real model" in err
    assert "agree on 2 examples" in err and "has no reply" not in err
    shown, _ = fm.text("meeting", "show", json.loads(out)["meeting"])
    assert "assert 999 == 1000 + where 999" in shown  # A failure's message takes one line.
    fm("meeting", "decide", json.loads(out)["meeting"], "accept", "--target", "b2")
    assert fm("apply", json.loads(out)["run"], "--git-branch", "weights")["commit"]
    replies = fm.folder / "demo/replies.jsonl"
    replies.write_text(replies.read_text().replace("-(cents * weights", "(cents * weights"))
    edited = fm("demo", "--dir", "demo", "--no-sandbox", status=3)
    assert not any(b["passes"] for b in edited["branches"])
    first, second = (
        fm("meeting", "show", run["meeting"])["isolation"][0]["name"]
        for run in (json.loads(out), edited)
    )
    assert second == "none" and (first != "none" or sandboxes.unavailable())


def test_a_person_has_the_tools_for_skills_and_dependencies_too(fm, repo):
    def tool(name, status=0, /, **args):
        return fm("tool", name, "--dir", repo, "--args", json.dumps(args), status=status)["output"]

    write(repo, {".agents/skills/brew/SKILL.md": "---\nname: brew\ndescription: Tea.\n---\nBoil."})
    assert tool("load_skill", name="brew") == "Boil."
    assert "Set tests.setup" in tool("install_dependencies", 1)
    fm.settings("[tests]\nrunner = 'node'\nsetup = 'mkdir node_modules && touch node_modules/a'")
    tool("install_dependencies")
    assert (repo / "node_modules/a").exists()
    assert list(fm.home.glob("dependencies/*/node_modules/a"))

    fm.settings("[tests]\nrunner = 'node'\nsetup = 'cp version node_modules/b'")
    for version in "12":
        write(repo, {"version": version})
        assert tool("install_dependencies").startswith("$ cp version")
        assert [kept.read_text() for kept in fm.home.glob("dependencies/*/*/b")] == [version]


def test_json_can_be_asked_for_before_the_command(fm):
    assert json.loads(fm.text("--json", "project", "list")[0]) == fm("project", "list")


def test_snapshots_of_any_directory_round_trip_and_differ(fm, repo):
    write(repo, {"名前": "x", os.fsdecode(b"\xff"): "x", "run": "x", "thing": "x"})
    (repo / "run").chmod(0o755)
    (repo / "empty").mkdir()
    (repo / "link").symlink_to("/nowhere")
    first, before = fm("snapshot", "take", repo), picture(repo)
    (repo / "thing").unlink()
    write(repo, {"thing/inner": "x", "run": "y"})
    os.mkfifo(repo / "pipe")
    second = fm("snapshot", "take", repo)
    assert (first["files"], [skip["path"] for skip in second["skipped"]]) == (5, ["pipe"])
    diff = fm("snapshot", "diff", first["snapshot"], second["snapshot"][:8])
    assert (diff["added"], diff["modified"], diff["removed"]) == (
        ["thing/inner"],
        ["run"],
        ["thing"],
    )
    fm("snapshot", "checkout", first["snapshot"], "out")
    assert picture(fm.folder / "out") == before
    assert "not an empty folder" in fm.error("snapshot", "checkout", first["snapshot"], repo)
    assert "no snapshot" in fm.error("snapshot", "checkout", "nothing", "other")
    assert not (fm.folder / "other").exists()


def test_a_person_uses_the_agents_tools(fm, repo):
    def tool(name, status=0, **args):
        return fm("tool", name, "--dir", repo, "--args", json.dumps(args), status=status)

    assert tool("write_file", path="a/b.txt", content="héllo")["ok"]
    assert tool("run_command", 1, command="cat a/b.txt; exit 4") == {
        "ok": False,
        "output": "héllo",
        "exit_code": 4,
    }
    assert "takes: path, line" in tool("read_file", 1, file="a")["output"]
    assert "syntax error on line 2" in tool("write_file", path="m.py", content="\nx = (")["output"]
    tool("edit_file", path="m.py", old="x = (", new="def f():\n    return 1\n")
    assert (
        tool("read_file", path="m.py", line=2, end=2)["output"]
        == "2\tdef f():\n[m.py has 3 lines.]"
    )
    assert tool("search_files", symbol="f")["output"] == "m.py:2-3 f\n2\tdef f():\n3\t    return 1"
    assert "run_command" in fm.error("tool", "submit")
    tool("write_file", path="docs/sheep.md", content="Black sheep graze north.")
    assert "Source: docs/sheep.md:1" in tool("search_knowledge", query="sheep")["output"]


def test_markup_and_escapes_are_shown_as_text(fm):
    nasty = "[bold]x[/nope] \x1b]0;title\x07"
    script = opening().say("main", put("calc.py", RIGHT), put("\x1b[2J", nasty), SUBMIT, text=nasty)
    shown = "".join(fm.text("run", nasty, *fm.run_arguments(script)[2:]))
    (run,) = fm("status")["items"]
    for command in (
        ["status"],
        ["tree", run["run"]],
        ["log", run["run"]],
        ["meeting", "show", run["run"], "--diff", "main"],
        ["snapshot", "trace", run["branches"][0]["snapshot"]],
    ):
        shown += "".join(fm.text(*command))
    assert "[bold]x[/nope] \\x1b]0;title\\x07" in shown and "\x1b" not in shown


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", " \n"], "requirement is empty"),
        (["run", "x" * 100_000, "--repo", "nowhere"], "no folder"),
        (["run", "--file", "nothing.md"], "No such file"),
        (["run", "x", "--model", "gpt"], "not a model"),
        (["run", "x", "--model", "replay:nothing"], "no file"),
        (["run", "x", "--agent", "nobody"], "no card"),
        (["status", "zzz"], "no run"),
        (["meeting", "show", "zzz"], "no meeting"),
    ],
)
def test_bad_input_is_one_error_that_names_its_cause(fm, arguments, cause):
    assert cause in fm(*arguments, status=1)["detail"]
    assert fm("status")["items"] == []


@pytest.mark.parametrize(
    ("card", "cause"),
    [
        ('role = "coder"\ntoools = []', "Did you mean 'tools'"),
        ('role = "coder"\ntools = ["submit", "teleport"]', "no tool 'teleport'"),
        ('role = "coder"\n[temperament]\nsteps = 0', "temperament.steps"),
        ("role = coder", "not valid TOML"),
        ("", "names no role"),
    ],
)
def test_a_bad_card_is_named_with_its_fault(fm, card, cause):
    write(fm.folder, {"mine.toml": card})
    error = fm.error(*fm.run_arguments(Script()), "--agent", "mine.toml")
    assert "mine.toml" in error and cause in error


def test_with_no_sandbox_a_run_needs_consent(fm):
    fm.env = {"FOLKMOOT_HOME": str(fm.home), "PATH": str(fm.folder)}
    fm.env["FOLKMOOT_SANDBOX_KIND"] = "bubblewrap"
    assert "--no-sandbox" in fm.error(*fm.run_arguments(Script()))


def test_doctor_names_what_is_missing(fm):
    assert fm("doctor", "--repo", fm.repo, "--model", passing().save(fm.folder / "r.jsonl"))["ok"]
    found = fm("doctor", "--repo", fm.repo, "--model", "anthropic:any", status=1)
    (failed,) = (check for check in found["checks"] if not check["ok"])
    assert "ANTHROPIC_API_KEY" in failed["detail"]
