from folkmoot.actors.agents.messages import ACTIVITY
from folkmoot.storage.content import contexts
from folkmoot.storage.db.store import Store
from support.command import branches
from support.files import write
from support.script import GIVE_UP, RIGHT, TESTS, Script, call, hand_in, opening, put, shell, spec

HELP = call("ask_for_help", question="What factor does doubling use?")
SEARCH = call("search_knowledge", query="doubling factor")
ALLOWED = {"suspension": {"cognitive": True}}
SOURCE = "wiki/sums.md:4"


def advise(*sources):
    return call("advise", answer="The factor is two.", sources=sources)


def test_help_is_refused_under_the_default_policy(service):
    run = service.begin(opening().say("main", HELP).code("main", RIGHT))
    main = branches(service.settled(run))["main"]
    assert main["passes"] and "Press on" in service.heard(main["snapshot"])
    assert service.metric("blocks_total", outcome="refused") == 1


def test_a_block_is_solved_from_a_knowledge_folder_with_its_source(service, tmp_path):
    text = "# Halving\nDivide.\n\n# Doubling\nThe factor for doubling is two.\n"
    write(tmp_path, {"wiki/sums.md": text, "wiki/other.txt": "A risk factor.\n"})
    script = opening().say("main", HELP).code("main", RIGHT).say("supervisor/main", SEARCH)
    script.say("supervisor/main", advise("made-up.md:1")).say("supervisor/main", advise(SOURCE))
    run = service.begin(
        script, {"suspension": {"cognitive": True, "knowledge": [f"{tmp_path}/wiki"]}}
    )
    main = branches(service.settled(run))["main"]
    assert f"The factor is two.\nSources: {SOURCE}" in service.heard(main["snapshot"])
    assert main["passes"] and service.metric("blocks_total", outcome="solved") == 1


def test_a_block_reaches_a_person_after_three_failed_tries(service):
    script = opening().say("main", HELP).code("main", RIGHT)
    for _ in range(4):
        script.say("supervisor/main", SEARCH, GIVE_UP)
    run = service.begin(script, ALLOWED)
    main = branches(service.settled(run))["main"]
    assert main["suspension"] == "cognitive" and "3 tries: “What factor" in main["reason"]
    assert sum(a["topic"] == "blocked" and a["run"] == run for a in service.audit()) == 3
    assert service.metric("blocks_total", outcome="unsolved") == 1
    service.decide(run, "resume", prompt="Two.")
    assert branches(service.settled(run))["main"]["passes"]


def test_its_powers_are_unlocked_one_by_one_and_taken_back(service):
    def rule(decision):
        return call("rule", decision=decision, reason="Multiply.")

    script = opening().say("main", GIVE_UP).say("main", shell("rm -r old")).say("main", GIVE_UP)
    script.say("main", GIVE_UP).say("main", GIVE_UP)
    for decision in ("resume", "allow", "abandon"):
        script.say("supervisor/main", rule(decision))
    run = service.begin(script, {"suspension": {"powers": ["technical"], "tries": 5}})
    main = branches(service.settled(run))["main"]
    assert main["suspension"] == "risk" and "Multiply." in service.heard(main["snapshot"])

    service.decide(run, "resume", strategy={"powers": ["life"]})  # It says allow, and may not.
    assert not branches(service.settled(run))["main"]["abandoned"]
    service.decide(run, "resume")
    assert branches(service.settled(run))["main"]["abandoned"]
    service.decide(run, "adjust-strategy", strategy={"powers": []})
    service.decide(run, "resume", target="main")
    view = service.settled(run)
    assert not branches(view)["main"]["abandoned"] and view["strategy"]["powers"] == []
    assert service.metric("rulings_total") == 2


def test_with_the_power_it_lets_a_held_step_run(service):
    script = opening().say("main", shell("mkdir old; rm -r old; echo gone")).code("main", RIGHT)
    script.say("supervisor/main", call("rule", decision="allow", reason="Its own folder."))
    run = service.begin(script, {"suspension": {"powers": ["risk"]}})
    main = branches(service.settled(run))["main"]
    assert main["passes"] and "gone\n" in service.heard(main["snapshot"])


def test_a_policy_can_forbid_giving_up(service):
    run = service.begin(
        opening().say("main", GIVE_UP).code("main", RIGHT), {"suspension": {"technical": False}}
    )
    assert branches(service.settled(run))["main"]["passes"]


def test_no_supervisor_archive_or_question_carries_one_side_to_the_other(fm):
    in_tests, in_code = "secret_of_tests", "secret_of_code"
    pry = call("search_knowledge", query="secret of tests code double")
    looks = pry, call("search_files", pattern="secret_"), GIVE_UP
    script = Script().say("pm", spec())
    script.say(
        "tester", put("tests/test_calc.py", f"# {in_tests}\n{TESTS}"), put("tests/n.md", in_tests)
    )
    script.say("tester", hand_in("test_two", "test_five"))
    script.say("main", put("calc.py", f"# {in_code}\n{RIGHT}"), put("notes.md", in_code))
    script.say("main", call("give_up", tried=in_code, suggestion="Ask."))
    script.say("tester/ask-1", call("answer", text=f"See {in_tests}."))
    script.say("coder/ask-2", looks[1]).say("coder/ask-2", call("answer", text=f"See {in_code}."))
    script.say("tester/ask-3", looks[1]).say("tester/ask-3", call("answer", text="Nothing."))
    for asker in ("main", "tester"):
        script.say(asker, HELP).say(f"supervisor/{asker}", *looks[:2]).say(
            f"supervisor/{asker}", GIVE_UP
        )

    fm.settings("[suspension]\ncognitive = true\ntries = 1\n")
    run = fm.run(script)["run"]
    for agent in ("tester", "main", "tester"):
        fm("meeting", "ask", run, agent, "What did you find?")
    fm("meeting", "note", run, f"Compare {in_tests} with {in_code}.")
    fm("meeting", "decide", run, "resume", "--target", "main")
    fm("meeting", "decide", run, "resume", "--target", "tester")
    assert (
        len(fm("search", in_tests)["results"]) == 2 and len(fm("search", in_code)["results"]) == 2
    )

    heard = contexts_of(fm, run)
    coders = [heard[name] for name in ("coder/main", "coder/ask-2", "supervisor/main")]
    testers = [heard[name] for name in ("tester", "tester/ask-3", "supervisor/tester")]
    assert all("archive, spec" in heard[f"supervisor/{name}"] for name in ("main", "tester"))
    assert in_code in coders[1] and not any(in_tests in text for text in coders)
    assert in_tests in testers[1] and not any(in_code in text for text in testers)


def contexts_of(fm, run):
    """All that each agent's model calls were made from, thrown-away copies included."""
    store = Store(fm.home / "store")
    try:
        with store.read() as txn:
            agents = ACTIVITY.values(txn, f"{run}|")
        return {
            a.address.replace(f"/{run}", ""): str(contexts.since(store, a.context)) for a in agents
        }
    finally:
        store.close()
