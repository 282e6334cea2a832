"""What the coder and the tester are told, and how they object. The replies are scripted."""

import json

import pytest
from support.command import branches
from support.files import write
from support.script import RIGHT, TESTS, WRONG, Script, call, hand_in, put, spec

REQUIREMENT = "Double a number, and mind the $dollar “quotes”."
READ_BY_PM = "read_by_the_pm_4e1d"


def explored(repo, size=0):
    write(repo, {"notes.txt": f"{READ_BY_PM}\n" + "some words\n" * size})
    script = Script().say("pm", call("read_file", path="notes.txt")).say("pm", spec())
    script.say("tester", put("tests/test_calc.py", TESTS), hand_in("test_two", "test_five"))
    return script


def run(fm, model, *options):
    return fm("run", REQUIREMENT, "--repo", fm.repo, "--model", model, *options)


def times(text, request):
    return request.text.count(json.dumps(text)[1:-1])


def without_breakpoints(value):
    return json.dumps(value).replace(', "cache_control": {"type": "ephemeral"}', "")


@pytest.mark.parametrize("model", ["openai:scripted", "anthropic:scripted"])
def test_the_three_roles_share_one_prefix_and_keep_their_own_rights(fm, repo, provider, model):
    script = explored(repo).say("main", spec(), hand_in("test_two")).code("main", RIGHT)
    run(fm, provider.serve(fm, script, model))

    pm = provider.sent_for("pm")[-1].body
    length = len(pm["messages"])
    for role in ("coder", "tester"):
        request = provider.sent_for(role)[0]
        fork = request.body
        assert json.dumps(fork["tools"]) == json.dumps(pm["tools"])
        assert fork.get("system") == pm.get("system")
        assert without_breakpoints(fork["messages"][:length]) == without_breakpoints(pm["messages"])
        assert times(REQUIREMENT, request) == 1 and times(READ_BY_PM, request) == 1
        assert times("def double(n: int)", request) == 1
        assert "1. It doubles." in json.dumps(fork["messages"][-1])
        if model.startswith("anthropic"):
            assert "cache_control" in fork["messages"][length - 1]["content"][-1]
            assert request.text.count("cache_control") <= 4
    refused = provider.sent_for("coder")[-1].text
    assert "submit_spec is refused" in refused and "submit_tests is refused" in refused


def test_a_strict_tester_starts_afresh_and_a_persons_coder_still_forks(fm, repo, provider):
    write(fm.folder, {"own.toml": 'role = "coder"\nprompt = "Rhyme."\nmodel = "openai:other"\n'})
    model = provider.serve(fm, explored(repo).code("main", RIGHT))
    run(fm, model, "--agent", "strict-tester", "--agent", "own.toml")

    (tester,) = provider.sent_for("tester")
    assert READ_BY_PM not in tester.text and "notes.txt" not in tester.text
    assert times(REQUIREMENT, tester) == 1 and "def double(n: int)" in tester.text
    (coder,) = provider.sent_for("coder")
    assert READ_BY_PM in coder.text and "Rhyme." in coder.body["messages"][-1]["content"]


def test_a_small_model_gets_short_prompts_and_only_its_own_tools(fm, repo, provider):
    run(fm, provider.serve(fm, explored(repo).code("main", RIGHT), "openai:qwen3:4b"))

    (tester,) = provider.sent_for("tester")
    system, brief = (message["content"] for message in tester.body["messages"])
    assert system.startswith("You are the tester") and len(system.split()) < 80
    assert REQUIREMENT in brief and "submit_spec" not in tester.text


def test_a_conflict_with_the_requirement_is_corrected_by_the_pm_and_shown(fm):
    script = Script().say("pm", spec(criteria=["It triples."])).say("pm", spec())
    script.say("tester", call("dispute", criterion=1, argument="The user said double."))
    script.say("pm/dispute-1", call("supersede", reason="It must double, not triple."))
    script.say("tester", put("tests/test_calc.py", TESTS), hand_in("test_two", "test_five"))
    result = fm.run(script.code("main", WRONG).code("v2", RIGHT))

    assert branches(result)["v2"]["passes"]
    shown = fm.text("meeting", "show", result["meeting"])[0]
    assert "criterion 1 of the spec: corrected" in shown
    assert "The tester, citing criterion 1: The user said double." in shown
    assert "The pm: It must double, not triple." in shown
    assert "The user said double." not in fm.heard(branches(result)["v2"]["snapshot"])
