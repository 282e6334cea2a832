"""Seeded damage to valid input. Only our own `Error` may come out of a parser.

`FUZZ_CASES=15000 pytest --timeout 0 tests/inputs/test_fuzzing.py` looks harder.
"""

import json
import os
import random
from contextlib import suppress

import msgspec
import pytest
from folkmoot.actors.agents import skills
from folkmoot.actors.agents.control_tools.reports import Module, Spec
from folkmoot.actors.agents.external import reply_file
from folkmoot.actors.board.reviews import checks
from folkmoot.actors.models.base import Reply, Request, ToolSpec
from folkmoot.actors.models.constrained import Constrained
from folkmoot.actors.safety import guardrails, shell
from folkmoot.actors.settings import parsers, runner_profiles
from folkmoot.actors.tools.base import parse
from folkmoot.actors.verdicts import contract, specs
from folkmoot.actors.verdicts.records import Baseline
from folkmoot.actors.verdicts.runners import cases, junit, native
from folkmoot.runtime.config import merging, settings
from folkmoot.runtime.operations.admin.messages import PullContent, ShareContent
from folkmoot.runtime.operations.board import task_lines
from folkmoot.runtime.operations.files.snapshots import TakeSnapshot
from folkmoot.storage.content import trees
from folkmoot.storage.errors import Error
from folkmoot.storage.files.merge import merge_trees
from folkmoot.storage.files.patterns import matches
from kinds import KINDS
from support.bench import new_job, use_tool
from support.files import write
from support.script import spec

CASES = int(os.environ.get("FUZZ_CASES", 100))
PIECES = [
    *(bytes([byte]) for byte in b"\0\t\n\r\x0c\x1b !\"#$%&'()*+,-./0:;<=>?@[\\]^_`{|}~\xff"),
    *(text.encode() for text in ("\ufeff", "\u2028", "İ", "é", "名", "🙂", "²", "٣")),
    *(rb"\ud800", rb"\u0000", rb"\U99999999", b"&#0;", b"../", b"**", b"[z-a]", b"[[:x:]]"),
    *(b"9" * 5000, b"x" * 300, b"[" * 3000, b"(" * 300, b"a." * 1500, b"1+" * 1500),
    *(b"0x" + b"f" * 5000, b"9" * 30, b"\n" * 3000),
]
VALUES = [
    *(b'""', b'" "', b"[]", b"{}", b"[[]]", b"[{}]", b'[""]', b"true", b"null", b"-1", b"nan"),
    *(b"inf", b"1e999", b"9" * 30, b"9" * 5000, b"0001-01-01", b'"0001-01-01"', b'"~nobody-here"'),
    *(
        rb'"\u0000"',
        rb'"\u0000.md"',
        rb'"~\u0000"',
        rb'"\ud800"',
        b'"%s.md"' % ("名" * 150).encode(),
    ),
    *(b'"%s"' % (b"x" * 5000), b"[" * 400 + b"]" * 400),
]


def damaged(dice, data):
    for _ in range(dice.choice((1, 1, 1, 2, 3, 8))):
        at, other = dice.randint(0, len(data)), dice.randint(0, len(data))
        end, roll = at + dice.choice((0, 0, 1, 1, 4, 20)), dice.random()
        if roll < 0.3 and len(parts := data.split(b'"')) > 2:
            n = dice.randrange(1, len(parts) - 1, 2)
            data = b'"'.join(parts[:n]) + dice.choice(VALUES) + b'"'.join(parts[n + 1 :])
        elif roll < 0.95:
            new = (b"", data[other : other + 30], data[at:end].swapcase(), *dice.sample(PIECES, 4))
            data = data[:at] + dice.choice(new) + data[end:]
        else:
            data = data[:at]
    return data


def fuzz(read, *samples, share=1.0):
    """`read` must take each sample as it is, so that the damage reaches past its first check."""
    samples = [sample.encode() for sample in samples]
    assert all(read(sample) for sample in samples)
    for seed in range(int(CASES * share)):
        dice = random.Random(seed)
        data = damaged(dice, dice.choice(samples))
        try:
            with suppress(Error):
                read(data)
        except Exception as error:
            error.add_note(f"Seed {seed}: {data[:2000]!r}")
            raise


def text(data):
    return data.decode(errors="replace")


WITH_PATHS = {
    "card": """role = "coder"
prompt = "coder.md"
model = "replay:card.toml"
temperament = { steps = 1, rate = 2 }
program = { name = "claude", command = ["./a"], read = ["~/b"], env = { A = "b" } }
mcp = [{ name = "a", tools = ["b"], url = "http://localhost" }]
""",
    "settings": """cards = ["coder"]
agents = [{ id = "a", source = "a:B" }]
hooks = [{ call = "a:b" }]
suspension = { knowledge = ["."] }
""",
}


@pytest.mark.parametrize("name", KINDS)
def test_the_files_that_people_write(tmp_path, name):
    def read(data):
        found = kind.of(tmp_path, data)
        stored = name not in ("replay", "eval")
        return msgspec.msgpack.encode(found) if stored else found

    kind = KINDS[name]
    fuzz(read, kind.sample, WITH_PATHS.get(name, kind.sample))


def test_lines_of_the_inbox_on_the_board(link):
    fuzz(
        lambda data: link.call(task_lines.parse(data, {})[0]),
        '{"title": "A", "id": "a", "template": "question", "tags": ["b"], "estimate": 1}',
        '{"description": "B", "depends_on": ["a"], "about": "a", "type": "data", "stages": ["c"]}',
        '{"event": "output", "task": "a", "title": "a.md", "content": "Here."}',
    )


def test_a_skill_keeps_all_else_when_its_status_changes():
    def read(data):
        before = skills.parse(text(data), "café")
        after = skills.with_status(text(data), "deprecated")
        assert skills.parse(after, "café") == msgspec.structs.replace(before, status="deprecated")
        return after.encode()

    fuzz(read, KINDS["skill"].sample, '---\nname: "café"\ndescription: "a"\nmetadata:\n---\n')


def test_patterns():
    def read(data):
        patterns = tuple(data.decode(errors="replace").splitlines())
        return [matches(patterns, b"s/" + name) for name in (b"a.log", data)]

    fuzz(read, "*.log\n!keep.log\n/build/\n**/a/**\n[a-c]?\\ \n\\#x\n")


def test_patterns_with_classes_or_by_the_thousand():
    patterns = ("*.[[:digit:]]", "[[:x:]]", *(f"*f{n}*.log" for n in range(5000)), "!f1.log")
    names = b"a.1", b"a.b", b"f2.log", b"f1.log"
    assert [matches(patterns, name) for name in names] == [True, False, True, False]


def test_shell_lines(store, tmp_path):
    rules = merging.load(store, tmp_path, tmp_path, settings.Overrides())[0].guardrails
    fuzz(
        lambda data: guardrails.on_command(rules, text(data)),
        'A=1 echo "$(git push --force)" | tee >(cat) 2>&1 && (cd x; ls) # Why',
        "for f in `ls`; do cat <<E\n${f:-x}\nE\ngit reset --hard; done",
    )


@pytest.mark.parametrize(
    ("runner", "path", "signatures"),
    [
        ("pytest", "a.py", 'import os\nX: int = 1\nclass C(B):\n  def f(s, n="a") -> "C": "Doc"'),
        ("pytest", "a.py", "def f(n: int = 1) -> str"),
        (
            "node",
            "a.ts",
            "export class C { f(n: number) { return n; } }\nexport function g(): void",
        ),
        ("go", "a.go", 'package a\nimport "os"\nfunc (t *T) F(n int) error\ntype T struct{}'),
        ("cargo", "a.rs", "trait R { fn f(); }\nimpl T { fn new() -> T; }\nfn g() { 1 }"),
    ],
)
def test_contracts(store, runner, path, signatures):
    def read(data):
        module = contract.tidy(Module(path, text(data)), runner_profiles.shipped(runner))
        present = trees.put_listing(store, {path.encode(): trees.put_bytes(store, data[::2])})
        contract.imports([module])
        return [contract.with_stubs(store, tree, [module]) for tree in (trees.EMPTY, present)]

    fuzz(read, signatures)


def test_specs():
    def read(data):
        baseline = Baseline(True, ["t.py::test_a[1]"])
        checked, _ = specs.check(
            parse(Spec, text(data)), "", runner_profiles.shipped("pytest"), baseline, True
        )
        return specs.render(checked).encode()

    fuzz(read, json.dumps(spec(supersedes=["test_a"], design="Simply.")["args"]))


JUNIT = """<?xml version="1.0" encoding="utf-8"?><testsuites><testsuite name="a.py" tests="3">
<testcase classname="a.C" name="one" time="0.1"><failure message="m" type="KeyError">a.py:3: in f
</failure></testcase><testsuite><testcase name="two" file="a.py"><skipped/></testcase></testsuite>
<testcase name="a"><error>E   OSError: b.js:4</error></testcase></testsuite></testsuites>"""
GO = r"""{"Action":"output","Package":"m","Test":"TestA/sub","Output":"    a_test.go:9: got 7\n"}
{"Action":"fail","Package":"m","Test":"TestA","Other":[1]}
FAIL	m/b [build failed]
"""
CARGO = """     Running unittests src/lib.rs (target/debug/deps/a-1)
test five ... FAILED
---- five stdout ----
thread 'five' panicked at src/lib.rs:3:5:
failures:
   Doc-tests a
test src/lib.rs - half (line 3) ... ok
"""
FILES = {"go.mod": "module m", "a_test.go": "func TestA(", "Cargo.toml": "", "src/lib.rs": ""}


@pytest.mark.parametrize(
    ("sample", "reader"),
    [
        (JUNIT, lambda data: junit.read(data, ["a.py"])),
        (GO, lambda data: native.go(text(data), ["a_test.go"], FILES.get)),
        (CARGO, lambda data: native.cargo(text(data), FILES, [], FILES.get)),
    ],
    ids=["junit", "go", "cargo"],
)
def test_reports_of_tests(sample, reader):
    def read(data):
        return [(cases.frames_of(c), cases.exception_of(c)) for c in (reader(data) or {}).values()]

    fuzz(read, sample, share=3)


@pytest.mark.parametrize(
    "report",
    [
        b'<?xml version="1.0" encoding="none"?><testsuite/>',
        b'<?xml version="1.0" encoding="shift_jis"?><testsuite/>',
        b"<testsuite>" * 5000 + b"</testsuite>" * 5000,
    ],
    ids=["an unknown encoding", "one that expat lacks", "deep"],
)
def test_xml_that_cannot_be_read_is_no_report(report):
    assert junit.read(report, []) is None


def test_input_that_would_take_a_careless_parser_minutes():
    """The suite's time limit is the only clock."""
    event = {"Action": "fail", "Package": "m", "Test": "TestA", "Output": "\n" * 10**6 + "got 7"}
    report = '{"Other":' + "[" * 10**5 + "\n" + json.dumps(event)
    assert native.go(report, ["a_test.go"], FILES.get)["a_test.go::TestA"].message == "got 7"
    assert len(native.cargo(CARGO + "---- a\n" * 10**5, FILES, [], FILES.get)) == 2
    dotted = b'<testsuite><testcase name="a" classname="%s"/></testsuite>' % (b"a." * 10**6)
    assert len(junit.read(dotted, [])) == 1
    assert shell.parts(")" * 10**5) is None
    assert "32 parts" in checks._malformed("a.toml", "a." * 10**6 + "a = 1")[0]


def test_calls_that_are_written_as_text(store, repo):
    class Scripted:
        def complete(self, request, job):
            return Reply(self.text)

    def read(data):
        write(repo, {"a/f": "one\r\ntwo\r\n"})
        model.text = text(data)
        calls = Constrained(model).complete(request, new_job()).calls
        known = (call for call in calls if call.name in samples)
        return [use_tool(store, repo, call.name, call.arguments) for call in known]

    model, request = Scripted(), Request("", [], [ToolSpec("read_file", "", {})])
    samples = {
        "read_file": {"path": "a/f", "line": 2},
        "edit_file": {"path": "a/f", "old": "one\ntwo", "new": "three"},
        "write_file": {"path": "a/f", "content": "x"},
        "list_files": {"path": "a"},
        "search_files": {"pattern": "o(n|w)", "path": "a", "glob": "[a-z]*"},
    }
    fuzz(read, *(json.dumps({"call": {"tool": t, "args": a}}) for t, a in samples.items()))


def test_what_a_coding_agent_hands_in(repo):
    def read(data):
        return reply_file.handed_in(write(repo, {reply_file.REPLY: data}), "submit")

    fuzz(read, '[{"tool": "todo", "items": [{"text": "a"}]}, {"summary": "Done."}]')


@pytest.mark.parametrize("suffix", parsers.BY_SUFFIX)
def test_the_check_of_an_outputs_format(suffix):
    fuzz(lambda data: [checks._malformed(f"a{suffix}", text(data))], 'a = "b"', '{"a": ["b"]}')


def test_references(link, repo):
    snapshot = link.call(TakeSnapshot(str(write(repo, {"a/f": "1\n2\n3\n"})))).snapshot
    refs = f"{snapshot}#a/f:2-3", link.call(ShareContent("Shared.")).ref
    fuzz(lambda data: link.call(PullContent(text(data))), *refs)


def test_merges(store):
    def tree(data):
        return trees.put_listing(store, {b"f": trees.put_bytes(store, data)})

    def read(data):
        ours, theirs = tree(data), tree(damaged(random.Random(data), base.encode()))
        one, other = (
            merge_trees(store, tree(base.encode()), *s) for s in ((ours, theirs), (theirs, ours))
        )
        assert one[1] == other[1] and (one[1] or one[0] == other[0])
        return one

    base = "".join(f"line {n}\n" for n in range(12))
    fuzz(read, base, share=0.3)
