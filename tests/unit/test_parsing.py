"""Definitions and syntax errors, in each language."""

import pytest
from folkmoot.actors.parsing.definitions import definitions
from folkmoot.actors.parsing.syntax_errors import brought_in

SOURCES = {
    "a.py": (
        "LIMIT = 1\n@wraps(\n  f)\nclass A:\n  size: int = 0\n  # Why.\n  async def go(self):\n"
        "    local = 1\ntype B[T] = list[T]\n",
        "LIMIT 1, A 2-8, A.size 5, A.go 6-8, B 9",
    ),
    "a.js": (
        "/**\n * Why.\n */\nexport function a() {\n  const local = 1;\n}\nconst b = () => 1;\n"
        "exports.c = function () {};\nclass D {\n  #e() {}\n}\nconst F = 1;\n"
        "test('x', () => { const local = 1; });\n",
        "a 1-6, b 7, c 8, D 9-11, D.e 10, F 12",
    ),
    "a.ts": (
        "export interface A {}\ntype B = 1;\nenum C {}\nexport const D = <T>1;\n"
        "abstract class E {\n  abstract f(): void;\n}\n",
        "A 1, B 2, C 3, D 4, E 5-7, E.f 6",
    ),
    "a.go": (
        "package a\n// A is.\ntype A[T any] struct{}\nfunc (a *A[T]) Go() {\n\tvar local int\n}\n"
        "const (\n\tB = 1\n)\n",
        "A 2-3, A.Go 4-6, B 8",
    ),
    "a.rs": (
        "#[derive(Debug)]\npub struct A<T>(T);\nimpl<T> Run for A<T> {\n  fn go() {}\n}\n"
        "macro_rules! b { () => {} }\nconst C: u8 = 1;\n",
        "A 1-2, A 3-5, A.go 4, b 6, C 7",
    ),
    "A.java": (
        "class A {\n  int size;\n  @Override\n  void go() {\n    int local;\n  }\n"
        "  record B() {}\n}\n",
        "A 1-8, A.size 2, A.go 3-6, A.B 7",
    ),
    "a.rb": ("def a\nend\n", ""),
}


@pytest.mark.parametrize("path", SOURCES)
def test_definitions_have_their_owners_and_their_lines(path):
    text, expected = SOURCES[path]
    found = definitions(path, text.encode())
    assert ", ".join(f"{each.name} {each.lines}" for each in found) == expected
    assert brought_in(path, b"", text.encode()) is None


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", "x = 1\ndef f(:\n  pass\n"),
        ("a.py", "x = 1\n  y = 2\n"),
        ("a.py", "x = 1\nprint 'a'\n"),
        ("a.py", "x = 1\ny = f'{x}' +* )\n"),
        ("a.py", "type A = int\nx = = 1\n"),
        ("a.js", "let a;\nlet b = (1;\n"),
        ("a.ts", "let a;\nfunction f(a: number {}\n"),
        ("a.go", "package a\nfunc f( {}\n"),
        ("a.rs", "use a;\nfn f() { let x = 1 let y = 2; }\n"),
        ("A.java", "class A {\n  int x = 1\n}\n"),
        ("a.json", '{"a": 1,\n}'),
        ("package.json", '{"a": 1\n// Why.\n}'),
        ("tsconfig.json", '{ // Why.\n"a": 1 "b": 2}'),
        ("a.toml", "a = 1\nb = \n"),
        ("a.yml", "a: ${{ b }}\nc: d: e\n"),
    ],
)
def test_a_syntax_error_is_found_on_its_line_and_only_when_it_is_new(path, text):
    data = text.encode()
    assert brought_in(path, b"", data).line == 2
    assert brought_in(path, data, b"\n\n" + data) is None


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", "def f[T](x: T) -> T: ...\nclass A[T = int]: ...\ntype B = int\n"),
        ("a.py", 'x = f"{y["a"]}"\nz = f"{\n  x\n}"\n'),
        ("a.py", "x = f'{\"\\n\".join(y)}'\n"),
        ("a.py", "x = t'{y}'\n"),
        ("a.py", "try:\n  pass\nexcept A, B:\n  pass\n"),
        ("a.py", "lazy import json\n"),
        ("a.jsx", "const a = <b c={d?.e ?? 1} />;\n"),
        ("tsconfig.base.json", '{"a": [1,],}'),
        ("a.json", '\ufeff{ /* Why. */ "a": "http://b", // Why.\n}'),
        ("a.toml", "a = {\n  b = 1,\n}\n"),
        ("a.yaml", "a: !Ref b\n---\nc: &d [*d]\n"),
        ("a.yaml", "{{- if .a }}\nb: c\n{{- end }}\n"),
        ("a.txt", "def f(:"),
    ],
)
def test_newer_syntax_and_dialects_raise_no_alarm(path, text):
    assert brought_in(path, b"", text.encode()) is None


def test_in_a_broken_file_only_what_the_change_broke_is_reported():
    before = b"a = 1\nb = = 2\nc = 3 3\n"
    assert brought_in("a.py", before, before.replace(b"= =", b"=")) is None
    assert brought_in("a.py", before, before.replace(b"a = 1", b"a = 1)")).line == 1
    before = b"let a = (1;\nlet b = 2;\n"
    assert brought_in("a.js", before, before.replace(b"2", b"[2")).line == 2


@pytest.mark.parametrize("suffix", ["py", "ts", "go", "rs", "java", "json", "toml", "yaml"])
@pytest.mark.parametrize("data", [b"a = " + b"[" * 20_000, b"\xff\0\xed\xa0\x80", b"9" * 9000])
def test_nonsense_is_no_crash(suffix, data):
    problem = brought_in(f"a.{suffix}", b"", data)
    assert problem is None or len(problem.message) < 300
    assert len(definitions(f"a.{suffix}", data)) <= 1
