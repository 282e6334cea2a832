"""Which skips depend on no condition, and what is left when they are removed."""

import pytest
from folkmoot.actors.parsing.skips import skips_in, without_skips

TEST = "def test_a():\n    assert 0\n"
GO = "package a\nfunc TestA(t *testing.T) {\n%s\nt.Fail()\n}\n"


@pytest.mark.parametrize(
    ("path", "source", "expected"),
    [
        ("a.py", f"@pytest.mark.skip(\n reason='x')\n{TEST}", f"\n\n{TEST}"),
        ("a.py", f"@pytest.mark.skipif(True, reason='x')\n{TEST}", f"\n{TEST}"),
        ("a.py", f"@unittest.skipUnless(False, 'x')\n{TEST}", f"\n{TEST}"),
        ("a.py", "@skip('x')\nclass A: pass", "\nclass A: pass"),
        ("a.py", f"off = mark.skip\n@off\n{TEST}", f"off = mark.skip\n\n{TEST}"),
        ("a.py", "pytestmark = pytest.mark.skip", "pytestmark = []"),
        ("a.py", "param(1, marks=[mark.skip, mark.slow])", "param(1, marks=[ mark.slow])"),
        ("a.py", "def test_a(self): self.skipTest('x'); f()", "def test_a(self): pass; f()"),
        ("a.py", "def setUp(self): raise unittest.SkipTest", "def setUp(self): pass"),
        ("a.py", "if True:\n    pytest.skip()", "if True:\n    pass"),
        ("a.py", f"@pytest.mark.xfail(OLD, strict=True)\n{TEST}", f"\n{TEST}"),
        ("a.py", f"@unittest.expectedFailure\n{TEST}", f"\n{TEST}"),
        ("a.py", "def test_a(): pytest.xfail('x'); f()", "def test_a(): pass; f()"),
        ("a.ts", "it.fails('a', () => {})", "it('a', () => {})"),
        ("a.js", "xit('a', () => {})", "it('a', () => {})"),
        ("a.ts", "it.skip.each([1])('a', () => {})", "it.each([1])('a', () => {})"),
        ("a.ts", "it.skipIf(true)('a', () => {})", "it('a', () => {})"),
        ("a.js", "test('a', {skip: true}, () => {})", "test('a',  () => {})"),
        ("a.js", "test('a', (t) => { t.skip(); return; f() })", "test('a', (t) => { ; f() })"),
        ("a.go", GO % "t.SkipNow()", GO % "if false { t.SkipNow() }"),
        ("a.go", "//go:build ignore\n\npackage a", "\n\npackage a"),
        ("a.rs", '#[ignore = "x"] #[test] fn a() {}', " #[test] fn a() {}"),
        ("A.java", 'class A { @Disabled("x") void a() {} }', "class A {  void a() {} }"),
    ],
)
def test_an_unconditional_skip_is_removed(path, source, expected):
    data = source.encode()
    assert without_skips(data, skips_in(path, data)).decode() == expected


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("a.py", f"@pytest.mark.skipif(sys.platform == 'linux', reason='x')\n{TEST}"),
        ("a.py", f"@pytest.mark.skipif('sys.version_info < (4,)')\n{TEST}"),
        ("a.py", "try:\n    import a\nexcept ImportError:\n    pytestmark = pytest.mark.skip"),
        ("a.py", "def test_a():\n    if WINDOWS:\n        pytest.skip()"),
        ("a.py", "def test_a():\n    if FAST:\n        return f()\n    pytest.skip()"),
        ("a.py", "def needs_a():\n    pytest.skip()"),
        ("a.py", "param(1, marks=mark.skip if OLD else ())"),
        ("a.js", "(old ? it.skip : it)('a', () => {})"),
        ("a.js", "if (old) it.skip('a', () => {})"),
        ("a.js", "test('a', {skip: old}, () => { reader.skip() })"),
        ("a.go", GO % "if testing.Short() { t.Skip() }"),
        ("a.go", GO % "reader.Skip()"),
        ("a.go", "//go:build windows\n\npackage a // skip"),
        ("a.rs", "#[cfg_attr(windows, ignore)] #[test] fn a() {}"),
        ("A.java", "class A { @DisabledOnOs(LINUX) void a() {} }"),
    ],
)
def test_a_skip_under_a_condition_stays(path, source):
    assert skips_in(path, source.encode()) == []
