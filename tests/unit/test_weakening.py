"""What the source of a test and of a module shows, in each language."""

import pytest
from folkmoot.actors.evidence import python_marks
from folkmoot.actors.evidence.faults import ChangedFile
from folkmoot.actors.parsing.blocks import blocks
from folkmoot.actors.parsing.signatures import signatures
from folkmoot.actors.verdicts.runners.observing import MARK_PATH
from folkmoot.actors.verdicts.submitted.weakening import weakening

PYTHON = """
@pytest.mark.parametrize("n, half", [(2, 1), (4, 2)])
def test_half(n, half):
    assert calc.half(n) == half
    assert calc.half(0) == 0
    with pytest.raises(ValueError, match="odd"):
        calc.half(3)
"""
GO = """package calc
func TestHalf(t *testing.T) {
	cases := []struct{ n, want int }{{2, 1}, {4, 2}}
	for _, c := range cases {
		if got := Half(c.n); got != c.want {
			t.Errorf("got %v", got)
		}
	}
}
"""
SCRIPT = """
test.each([[2, 1], [4, 2]])('half of %i', (n, want) => {
  expect(half(n)).toBe(want);
  expect(() => half(3)).toThrow('odd');
});
"""
RUST = "#[test]\nfn halves() {\n    assert_eq!(half(2), 1);\n    assert_eq!(half(4), 2);\n}\n"
JAVA = "class T { @Test void halves() { assertEquals(1, half(2)); assertEquals(2, half(4)); } }"
SOURCES = {"py": PYTHON, "go": GO, "ts": SCRIPT, "rs": RUST, "java": JAVA}
ZERO = "assert calc.half(0) == 0"


@pytest.mark.parametrize(
    ("language", "old", "new", "found"),
    [
        ("py", ZERO, "pass", "is removed"),
        ("py", ZERO, "assert True", "is removed"),
        ("py", ZERO, f"{ZERO} or True", "is removed"),
        ("py", ZERO, "assert calc.half(0) is not None", "is loosened"),
        ("py", ZERO, "assert calc.half(0) in (0, 1)", "is loosened"),
        ("py", ZERO, f"try:\n        {ZERO}\n    except Exception:\n        pass", "swallowed"),
        ("py", ZERO, f"if n > 9:\n        {ZERO}", "under a condition"),
        ("py", ZERO, f"return\n    {ZERO}", "ends early"),
        ("py", 'ValueError, match="odd"', "Exception", "is loosened"),
        ("py", ", (4, 2)", "", "taken out"),
        ("py", "(2, 1), (4, 2)", "(4, 2), (6, 3)", "taken out"),
        ("py", "(4, 2)", "(4, 3)", ""),
        ("py", "(4, 2)", "(4, 2), (6, 3)", ""),
        ("py", ZERO, "assert calc.half(0) == 1", ""),
        ("py", ZERO, "assert (\n        calc.half(0) == 0  # Nothing.\n    )", ""),
        ("py", "calc.half", "calc.halve", ""),
        ("py", "ValueError", "OddError", ""),
        ("go", "t.Errorf", "t.Logf", "is removed"),
        ("go", "got != c.want", "got > c.want", "is loosened"),
        ("go", ", {4, 2}", "", "taken out"),
        ("go", "\tfor _", "\treturn\n\tfor _", "ends early"),
        ("go", '"got %v", got)', '"it is %v", got)\n\t\t\tcontinue', ""),
        ("ts", "toBe(want)", "toBeDefined()", "is loosened"),
        ("ts", "toThrow('odd')", "toThrow()", "is loosened"),
        ("ts", ", [4, 2]", "", "taken out"),
        (
            "ts",
            "expect(half(n)).toBe(want);",
            "try { expect(half(n)).toBe(want); } catch {}",
            "swa",
        ),
        ("ts", "'", '"', ""),
        ("rs", "assert_eq!(half(4), 2);", "", "is removed"),
        ("rs", "assert_eq!(half(4), 2);", "assert!(half(4) > 0);", "is loosened"),
        ("rs", "half(4), 2", "half(4), 3", ""),
        ("java", "assertEquals(2, half(4));", "", "is removed"),
        ("java", "assertEquals(2, half(4));", "assertNotNull(half(4));", "is loosened"),
    ],
)
def test_an_edit_that_weakens_a_test_is_told_from_one_that_does_not(language, old, new, found):
    path = f"test.{language}"
    before = blocks(path, SOURCES[language].encode())
    after = blocks(path, SOURCES[language].replace(old, new).encode())
    said = weakening(before, after)
    assert found in said
    assert bool(said) == bool(found)


@pytest.mark.parametrize(
    ("path", "text", "names"),
    [
        (
            "a.py",
            'LIMIT = "SECRET"\ndef _hid(): ...\nclass A:\n    "SECRET"\n'
            "    def __init__(self, n):\n        SECRET()  # SECRET\n",
            ["LIMIT", "A", "A.__init__"],
        ),
        (
            "a.ts",
            "export const limit = 'SECRET';\nexport const f = (n /* SECRET */) => SECRET;\n"
            "export class A { go() { SECRET } private p() {} }\nexport default () => SECRET;\n"
            "function g(n) { SECRET }\nexport { g };",
            ["limit", "f", "A", "A.go", "default", "g"],
        ),
        ("a.js", "function f() { SECRET }\nmodule.exports = { f, g() { SECRET } };", ["f", "g"]),
        (
            "a.go",
            'package a\nconst Limit = "SECRET"\ntype A struct {\n\tN int // SECRET\n}\n'
            "func (a *A) Go() { SECRET() }\nfunc hid() {}\n",
            ["Limit", "A", "A.Go"],
        ),
        (
            "a.rs",
            'pub const LIMIT: &str = "SECRET";\nimpl A { pub fn go() { SECRET() } fn hid() {} }\n'
            "#[cfg(test)]\nmod tests { pub fn SECRET() {} }",
            ["LIMIT", "A.go"],
        ),
        (
            "A.java",
            'public class A { public String s = "SECRET"; public void go() { SECRET(); } }',
            ["A", "A.s", "A.go"],
        ),
    ],
)
def test_signatures_hold_no_body_value_or_comment(path, text, names):
    found = signatures(path, text.encode())
    assert [each.name for each in found] == names
    assert "SECRET" not in str(found)


def test_marks_in_python_keep_its_meaning_and_its_lines(tmp_path):
    text = (
        "def f(items):\n"
        '    "Sum them."\n'
        "    total = 0\n"
        "    for item in *items, 1:\n"
        "        if(item)and(half := item // 2): total += half\n"
        "        elif item > 9:\n"
        "            raise ValueError('é'); pass\n"
        "    return total\n"
    )
    copy = python_marks.marked(ChangedFile("a.py", text.encode(), set(range(1, 9))), 9001)
    names = {}
    exec(copy.data.decode().replace(MARK_PATH, repr(f"{tmp_path}/")), names)
    assert names["f"]([4]) == 2
    assert names["f"].__doc__ == "Sum them."
    assert copy.data.count(b"\n") == text.count("\n")
    made = {copy.statements[int(mark.name) - 9001].lineno for mark in tmp_path.glob("9*")}
    assert made == {3, 4, 5, 6, 8}
