"""What the loop makes of replies that go wrong."""

import json
import shutil

import pytest
from support.command import branches
from support.files import write
from support.script import RIGHT, SUBMIT, Script, call, fork, forking, opening, put, shell, spec

MODELS = ["openai:scripted", "anthropic:scripted"]
READ = call("list_files")


def pm_card(fm, temperament):
    write(fm.folder, {"pm.toml": f'role = "pm"\n[temperament]\n{temperament}\n'})
    return "--agent", "pm.toml"


def why_suspended(fm, run):
    return fm("meeting", "show", run["meeting"])["suspended"]["pm"]


@pytest.mark.parametrize("model", MODELS)
def test_bad_replies_are_never_run_and_the_history_stays_valid(fm, provider, model):
    cut = {"name": "write_file", "args": '{"path": "cut.py", "content": "x'}
    script = opening().say("main", SUBMIT).say("main", cut).say("main", cut, cut=True)
    script.say("main", text=json.dumps(SUBMIT) + " I am finished.")
    script.say("main", fork("b1"), call("no such tool"), text="nul \0 and lone \ud800")
    script.say("main", {"name": "write_file", "args": '{"path": "s.py", "content": "\\ud800"}'})
    edits = (call("edit_file", path="calc.py", old=a, new=b) for a, b in ("34", "42"))
    script.say("main", put("calc.py", RIGHT.replace("2", "3")), *edits, shell(r"printf '\0\377'"))
    run = fm.run(provider.serve(fm, script.say("main", SUBMIT), model))

    assert fm.evidence(run)["main"]["files"]["added"] == ["calc.py"]
    last = provider.sent_for("coder")[-1]
    assert last.text.count("cut off or are not valid JSON") == 3
    assert "you have changed no file" in last.text
    assert "No tool was called" in last.text and "a fork follows a failed test" in last.text
    blocks = [
        b for m in last.body["messages"] if isinstance(m["content"], list) for b in m["content"]
    ]
    parts = blocks + [p for m in last.body["messages"] for p in (m, *m.get("tool_calls", ()))]
    asked = [part["id"] for part in parts if "id" in part]
    answered = [id for p in parts if (id := p.get("tool_use_id") or p.get("tool_call_id"))]
    assert asked == answered and len(set(asked)) == 11  # With the pm's call.


@pytest.mark.parametrize("model", MODELS)
def test_reasoning_goes_back_unchanged_after_a_restart_and_a_fork(fm, provider, model):
    script = forking()
    script.lines[2]["thinking"] = "Add two, I think."
    reached, release = provider.hold(("coder", "main", 1))
    process = fm.start(*fm.run_arguments(provider.serve(fm, script, model)))
    assert reached.wait(120)
    process.kill()
    process.wait()
    release.set()
    fm("resume", fm("status")["items"][0]["run"])
    (forked,) = (r for r in provider.requests if r.place == ("coder", "b1", 0))
    _, first, *_ = (
        m for m in forked.body["messages"] if m["role"] == "assistant"
    )  # The pm's first.
    if model.startswith("openai"):
        assert first["reasoning_content"] == "Add two, I think."
    else:
        signed = {"thinking": "Add two, I think.", "signature": "signed:Add two, I think."}
        assert first["content"][0] == {"type": "thinking", **signed}


def test_a_model_that_always_calls_a_tool_gets_exactly_its_steps(fm, provider):
    provider.answer = lambda request: {"calls": [call("read_file", path=f"{request.place}")]}
    run = fm.run(provider.serve(fm, None), *pm_card(fm, "steps = 7"), status=3)
    assert len(provider.requests) == 7 and "7 steps" in why_suspended(fm, run)


def test_a_model_that_repeats_itself_is_suspended(fm, provider):
    provider.answer = lambda request: {"calls": [READ]}
    run = fm.run(provider.serve(fm, None), status=3)
    assert len(provider.requests) == 6 and "nothing new" in why_suspended(fm, run)


def test_the_budget_covers_the_whole_run_and_a_meeting_can_raise_it(fm):
    script = forking()
    for line in script.lines:
        line["usage"] = {"input": 90, "output": 10, "cached": 5000}
    run = fm.run(script, "--budget", 400, status=3)
    assert run["usage"]["calls"] == 4 and "budget of 400" in branches(run)["b1"]["reason"]
    after = fm("meeting", "decide", run["meeting"], "resume", "--target", "b1", "--budget", 500)
    assert after["usage"]["calls"] == 5 and branches(after)["b1"]["passes"]


def test_a_long_history_is_summarised_with_no_call_parted_from_its_result(fm, repo, provider):
    write(repo, {f"{n}.txt": "word " * 2000 for n in range(12)})
    fm.settings("[models]\ncontext = 8000\n")
    reads = iter(range(12))

    def answer(request):
        if not request.place[0]:
            return {"text": "I have read some files."}
        if request.place[0] != "pm":
            return provider.scripted(request)
        number = next(reads, None)
        return {"calls": [spec() if number is None else call("read_file", path=f"{number}.txt")]}

    provider.answer = answer
    fm.run(provider.serve(fm, opening().code("main", RIGHT)))
    assert max(len(request.text) for request in provider.requests) < 8000 * 3
    summarised = [r for r in provider.sent_for("pm") if "I have read some files." in r.text]
    assert summarised and all("Double a number." in request.text for request in summarised)
    for messages in (request.body["messages"] for request in summarised):
        assert sum("tool_calls" in m for m in messages) == sum(
            m["role"] == "tool" for m in messages
        )


def test_a_summary_that_gains_nothing_stops_the_agent(fm, provider):
    fm.settings("[models]\ncontext = 2000\n")
    provider.answer = lambda request: {"text": "Short."}
    run = fm(
        "run", "word " * 5000, "--repo", fm.repo, "--model", provider.serve(fm, None), status=3
    )
    assert len(provider.requests) == 1 and "even after a summary" in why_suspended(fm, run)


def test_a_recording_replays_to_the_same_outcome(fm, provider):
    live = fm.run(provider.serve(fm, forking()), "--record", fm.folder / "tape.jsonl")
    again = fm.run(f"replay:{fm.folder / 'tape.jsonl'}")
    assert (live["replayed"], again["replayed"]) == (False, True)
    assert [b["tests"] for b in again["branches"]] == [b["tests"] for b in live["branches"]]


def test_agents_are_given_a_map_the_commands_and_the_repositorys_guide(fm, repo, provider):
    write(repo, {"AGENTS.md": "\ufeffUse tabs, always.\r\n", "ruff.toml": "", ".flake8": ""})
    (write(fm.folder, {"bin/ruff": ""}) / "bin/ruff").chmod(0o755)
    fm.env["PATH"] = f"{fm.folder}/bin:/usr/bin:/bin"
    write(repo, {"a.py": "def other(): ...\n", "z.py": "def double(n):\n    return n\n"})
    fm.run(provider.serve(fm, Script()), status=1)
    told = provider.requests[0].text
    assert told.index("z.py (2 lines): double 1-2") < told.index("a.py (1 line): other 1")
    assert "`python -m pytest -q FILE`" in told and "old code): `ruff check" in told
    assert "`flake8" not in told or shutil.which("flake8", path="/usr/bin:/bin")
    assert "Use tabs, always." in told


def test_a_constrained_schema_has_no_lengths_for_a_grammar_to_spell_out(fm, provider):
    fm.settings('[models]\ncalls = "json"\n')
    provider.answer = lambda request: {"text": "No call."}
    fm.run(provider.serve(fm, None), status=3)
    schema = str(provider.requests[0].body["response_format"])
    assert "examples" in schema and "maxLength" not in schema
