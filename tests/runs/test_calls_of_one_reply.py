"""Several calls in one reply, and a read-only role's commands. The replies are scripted."""

from support.files import write
from support.script import (
    RIGHT,
    SUBMIT,
    TESTS,
    WRONG,
    Script,
    call,
    hand_in,
    passing,
    put,
    shell,
    spec,
)
from support.service import Service


def results(request):
    return [message["content"] for message in request.body["messages"] if message["role"] == "tool"]


def test_the_pm_reproduces_and_a_hand_in_waits_for_the_calls_before_it(fm, repo, provider):
    write(repo, {"notes.txt": "as it was\n"})
    scratch = shell("echo 'print(6 * 7)' > scratch.py; python scratch.py; echo no > notes.txt")
    script = Script().say("pm", scratch, shell("ls; cat notes.txt")).say("pm", spec())
    script.say("tester", shell("ls; cat notes.txt"))
    script.say("tester", put("tests/test_calc.py", TESTS), hand_in("test_two", "test_five"))
    check = shell("python -c 'import calc; assert calc.double(5) == 10'")
    script.say("main", put("calc.py", WRONG), check, call("list_files"), SUBMIT)
    script.say("main", put("calc.py", RIGHT), check, SUBMIT)
    run = fm.run(provider.serve(fm, script, "openai:scripted"))

    reproduced, afterwards = results(provider.sent_for("pm")[1])
    assert "42" in reproduced and "Nothing that your commands write is kept" in reproduced
    for listing in (afterwards, results(provider.sent_for("tester")[1])[-1]):
        assert "as it was" in listing and "scratch.py" not in listing and "kept" not in listing
    refusal = results(provider.sent_for("coder")[1])[-1]
    assert "Not handed in, because an earlier call of this reply failed: run_command" in refusal
    main = fm.evidence(run)["main"]
    assert main["passes"]
    assert (main["files"]["added"], main["files"]["modified"]) == (["calc.py"], [])


def test_reads_take_one_effect_and_each_meets_the_guardrails(fm, repo, provider):
    write(repo, {"a.txt": "first", "b.txt": "forbidden", "c.txt": "third", "d.txt": "fourth"})
    fm.settings('[[guardrails]]\nname = "word"\naction = "block"\noutput = ["forbidde[n]"]\n')
    paths = ("a.txt", "absent.txt", "b.txt", "c.txt", "d.txt", "forbidden.txt", "a.txt")
    script = Script().say("pm", *(call("read_file", path=path) for path in paths))
    fm.run(provider.serve(fm, script, "openai:scripted"), status=1)

    expected = ("first", "absent.txt", "Refused", "third", "fourth", "Refused", "first")
    for word, result in zip(expected, results(provider.requests[1]), strict=True):
        assert word in result
    log = fm("log")["items"]
    results_of_effects = [each["summary"] for each in log if each["topic"] == "tools_called"]
    assert results_of_effects == ["ok, failed, ok", "ok, ok"]
    assert sum(each["topic"] == "tool.called" for each in log) == 6


def test_what_a_consulted_copys_commands_write_is_dropped(fm):
    script = passing().say("coder/ask-1", shell("echo spoiled > calc.py; touch stray; cat calc.py"))
    script.say("coder/ask-1", shell("ls; cat calc.py"))
    script.say("coder/ask-1", call("answer", text="It multiplies."))
    run = fm.run(script)
    assert "It multiplies." in str(fm("meeting", "ask", run["meeting"], "main", "How?"))

    work = Service(fm).api.get(f"/api/runs/{run['run']}/work", agent="coder/ask-1")
    results = [each["text"] for each in work["messages"] if each["role"] == "tool"]
    wrote, looked, _ = results[-3:]
    assert "spoiled" in wrote and "Nothing that your commands write is kept" in wrote
    assert "n * 2" in looked and "stray" not in looked
