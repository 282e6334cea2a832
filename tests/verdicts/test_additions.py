"""Which of a coder's edits to a test file only add to it."""

import pytest
from folkmoot.actors.settings import runner_profiles
from folkmoot.actors.verdicts import assertions, layout
from folkmoot.actors.verdicts.sides import Sides
from folkmoot.storage.content import trees

PYTHON = """from calc import half

LIMIT = 2


class TestHalf:
    def test_four(self):
        assert half(4) == LIMIT


def test_six():
    assert half(6) == 3
"""
SCRIPT = """import { half } from './calc';

describe('half', () => {
  it('four', () => {
    expect(half(4)).toBe(2);
  });
});
"""
END = "== 3\n"


def adds_only(store, path, runner, old, new):
    entries = (trees.put_bytes(store, text.encode()) for text in (old, new))
    change = trees.Change(path.encode(), *entries)
    return layout.adds_only(
        store, change, Sides(runner_profiles.shipped(runner), [change.path]), ""
    )


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (END, END + "\n\n@mark.slow\ndef test_new():\n    assert half(0) == 0\n", True),
        ("== LIMIT\n", "== LIMIT\n\n    def test_new(self):\n        assert half(0) == 0\n", True),
        ("import half", "import double, half", True),
        ("== 3", "> 0", False),
        ("def test_six():\n", "def test_six():\n    return\n", False),
        ("def test_six", "@pytest.mark.xfail\ndef test_six", False),
        ("def test_six():\n", "def test_six():\n    pass\ndef unused():\n", False),
        (END, END + "\ndef test_six(): pass\n", False),
        (END, END + "\nhalf = lambda n: n // 2\n", False),
        (END, END + "\nfrom fake import half\n", False),
        (END, END + "\ndel test_six\n", False),
        (END, END + "\n@pytest.fixture(autouse=True)\ndef bend(): ...\n", False),
        ("from calc", "from fake", False),
        ("from calc import", "import calc\nfrom fake import", False),
    ],
)
def test_in_python(store, old, new, verdict, ending):
    before, after = (text.replace("\n", ending) for text in (PYTHON, PYTHON.replace(old, new)))
    assert adds_only(store, "test_a.py", "pytest", before, after) == verdict


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ("  });\n", "  });\n  it('six', () => {\n    expect(half(6)).toBe(3);\n  });\n", True),
        ("    expect", "    return;\n    expect", False),
        ("  it(", "  beforeEach(() => bend());\n  it(", False),
        ("describe(", "vi.mock('./calc');\ndescribe(", False),
    ],
)
def test_in_javascript(store, old, new, verdict):
    assert adds_only(store, "a.test.js", "vitest", SCRIPT, SCRIPT.replace(old, new)) == verdict


@pytest.mark.parametrize(
    ("test", "source", "nothing"),
    [
        ("a.py::test_it", "def test_it():\n    '''x'''\n    f(1)  # assert later\n", True),
        ("a.py::test_it", "def test_it():\n    f(1)\ndef test_b():\n    assert f(1)\n", True),
        (
            "a.py::B::test_it",
            "class A:\n def test_it(s): assert f()\nclass B:\n def test_it(s): f()",
            True,
        ),
        ("a.py::test_it", "def test_it():\n    expected = 4\n    checksum(2) == expected\n", True),
        ("a.py::test_it", "def test_it(check):\n    check.equal(checksum(2), 4)\n", False),
        ("a.py::test_it[1]", "def test_it(\n    n,\n):\n    with pytest.raises(E): f(n)\n", False),
        ("a.py::test_it", "def same(a): assert f(a) == a\ndef test_it(): same(1)\n", False),
        (
            "a.js::f > runs",
            "describe('f', () => {\n  it('runs', () => {\n    f(1);\n  });\n});",
            True,
        ),
        ("a.js::runs", "it('runs', () => expect(f(1)).toBe(2));", False),
        ("a.go::TestIt", "func TestIt(t *testing.T) {\n\tF(1)\n}\n", True),
        (
            "a.go::TestIt",
            "func TestIt(t *testing.T) {\n\tif F(1) {\n\t\tt.Errorf(`x`)\n\t}\n}\n",
            False,
        ),
        ("a.rs::it", "#[should_panic]\nfn it() {\n    f(1);\n}\n", False),
        ("a.js::made in a loop", "for (const c of cases) it(c.name, c.run);", False),
    ],
)
def test_whether_a_test_asserts_nothing(test, source, nothing):
    assert (
        assertions.asserts_nothing(test, {test.partition("::")[0]: source}, "checksum(n)")
        == nothing
    )
