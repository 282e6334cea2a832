"""Files as people really save them: each reads as a clean one does, or its error says why not."""

import re
import unicodedata

import pytest
from folkmoot.actors.board.reviews import checks
from folkmoot.actors.board.reviews.records import ReviewProtocol
from folkmoot.runtime.config import cards, workflows
from folkmoot.runtime.operations.board.task_lines import MAX_LINE
from folkmoot.runtime.operations.board.tasks import ListTasks
from folkmoot.runtime.service import task_file
from folkmoot.storage.errors import Error
from kinds import KINDS, WORDS
from support.bench import use_tool
from support.files import write

SAVED = {
    "with CRLF": lambda text: text.replace("\n", "\r\n"),
    "with a BOM": lambda text: "\ufeff" + text,
    "with blank lines around it": lambda text: f"\n  \n{text}\n\t\n\n",
    "with no last line feed": str.rstrip,
    "with all of those": lambda text: f"\ufeff\n{text}\n ".replace("\n", "\r\n"),
}
# What may be in capitals. In the other places, case is content.
ANY_CASE = {
    "card": r'(?m)^\[?\w+(?= =|\])|"(coder|read|write|read_file|submit|spec|claim|docs|query)"',
    "settings": r'(?m)^\[*\w+(?= =|\])|"(call|block|meeting\.\*)"|openai',
    "pipeline": r'(?m)^\[*\w+|"\w+"',
    "template": r'(?m)^\w+|"\w+"',
    "protocol": r"(?m)^\w+",
    "skill": r"\w+:|café|draft",
    "inbox": r'"\w+":|"(high|status|working|bot)"',
    "replay": r'"(pm|coder|b1)"',
    "eval": r'"(id|requirement|module|function|cases)":',
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", KINDS)
def test_how_a_file_is_saved_changes_nothing(tmp_path, name, saved):
    kind = KINDS[name]
    clean = kind.of(tmp_path, kind.sample)
    assert WORDS in repr(clean) and kind.of(tmp_path, SAVED[saved](kind.sample)) == clean


@pytest.mark.parametrize("name", ANY_CASE)
def test_keys_and_choices_are_read_in_any_letter_case(tmp_path, name):
    kind = KINDS[name]
    loud = re.sub(ANY_CASE[name], lambda found: found[0].upper(), kind.sample)
    assert loud != kind.sample and kind.of(tmp_path, loud) == kind.of(tmp_path, kind.sample)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
@pytest.mark.parametrize("name", KINDS)
def test_another_encoding_is_refused_by_name(tmp_path, name, encoding):
    with pytest.raises(Error, match=r"(?i)UTF-8"):
        KINDS[name].of(tmp_path, KINDS[name].sample.encode(encoding, "replace"))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('title =\u00a0"A"', "line 1.*no-break space"),
        ("\ntitle = “A”", "line 2.*left double quotation mark"),
        ('title = "A"\nTitle = "B"', "'title' twice"),
        ('title = "\\u0000"', "NUL in 'title'"),
        (f"retries = {2**64}", "too large a number in 'retries'"),
        ("retries = " + "9" * 5000, "not valid TOML"),
    ],
    ids=range(6),
)
def test_a_fault_in_toml_is_named(tmp_path, text, said):
    with pytest.raises(Error, match=said):
        KINDS["template"].of(tmp_path, text)


def test_standard_input_is_held_to_the_rules_of_a_file(fm):
    for command in (["run"], ["task", "add"]):
        given = write(fm.folder, {"in": "café".encode("cp1252")}) / "in"
        with given.open("rb") as file:
            _, said = fm.finish(fm.start(*command, "--file", "-", stdin=file), 1)
        assert "Standard input is not UTF-8" in said


def test_a_path_in_a_capability_keeps_its_case(tmp_path):
    card = KINDS["card"].of(tmp_path, 'role = "Editor"\ncapabilities = ["Start:/My/App"]')
    assert card.capabilities == ("start:/My/App",)


def test_a_recipes_file_may_be_named_in_capitals(tmp_path):
    write(tmp_path, {"templates/Own.TOML": 'title = "A"'})
    assert workflows.template(tmp_path, "", "own").title == "A"


def test_accents_match_however_they_are_composed(tmp_path):
    def apart(text):
        return unicodedata.normalize("NFD", text)

    skill = KINDS["skill"]
    assert skill._replace(name=apart(skill.name)).of(tmp_path, skill.sample).name == "café"
    assert not list(
        checks._protocol_problems(ReviewProtocol(sections=(apart("Résumé"),)), "# RÉSUMÉ", [])
    )


def test_a_search_finds_the_first_line_behind_a_bom(store, repo):
    write(repo, {"a.py": "\ufeffimport b\r\n"})
    found = use_tool(store, repo, "search_files", '{"pattern": "^import b$"}')
    assert found.output == "a.py\n1:import b"


def test_a_long_line_of_the_inbox_is_refused_before_its_end_and_only_once(link):
    owner = link.try_to_own()
    me = owner.runtime.kernel.register_person("human://tester", cards.shipped("owner"))
    reader = task_file.TaskFileReader(owner.runtime, me)
    reader.stop()
    for piece, titles in ((b"x" * (3 * MAX_LINE), []), (b'x\n{"title": "Next"}\n', ["Next"])):
        with (link.home / task_file.FILE).open("a+b") as file:
            file.write(piece)
            reader._stop.clear()
            reader._read(file)
        (error,) = (link.home / task_file.ERRORS).read_text().splitlines()
        assert '"line":1' in error and "1 MiB" in error
        assert [task.title for task in link.call(ListTasks(project="general")).items] == titles
