import ast
import random
from pathlib import Path

from folkmoot.actors.evidence import python_faults as faults
from folkmoot.actors.evidence.graph import graph
from folkmoot.storage.content import trees
from support.command import branches
from support.files import write
from support.script import RIGHT, SUBMIT, WRONG, fork, opening, put

CODE = """def double(n):
    if n < 1:
        raise ValueError(f"{n} is too small")
    if n > 100:
        return 200
    return n * 2
"""
WEAK = "from calc import double\ndef test_it():\n    assert double(2) > 0\n"
STRONG = """import pytest
from calc import double
def test_it():
    assert [double(n) for n in (1, 5, 100, 101, 500)] == [2, 10, 200, 200, 200]
    with pytest.raises(ValueError):
        double(0)
"""


def appraised(service, tests, code=CODE, **settings):
    script = opening(tests, ["test_it"]).code("main", code)
    run = service.begin(script, {"tests": {"faults": 50} | settings})
    service.settled(run)
    return branches(service.api.get(f"/api/meetings/{run}"))["main"]["appraisal"]


def test_weak_tests_catch_few_faults_and_strong_ones_most_in_the_same_code(service):
    weak, strong = appraised(service, WEAK), appraised(service, STRONG)
    assert weak["tried"] == strong["tried"] == strong["possible"] == 11
    assert weak["caught"] <= 4 and strong["caught"] == 10
    assert strong["missed"] == ["calc.py:4: `n > 100` as `n >= 100`"]  # It changes nothing.
    assert (weak["ran"], weak["not_run"]) == (3, ["calc.py:3", "calc.py:5"])
    assert strong["ran"] == strong["statements"] == 5
    assert service.metric("faults_total", outcome="caught") == weak["caught"] + 10


def test_a_fault_that_never_ends_is_caught_and_uses_up_the_time_limit(service):
    code = "def double(n):\n    while True:\n" + "        if n: break\n" + "    return n + n\n"
    found = appraised(service, WEAK, code, fault_seconds=4)
    assert 0 < found["tried"] < found["possible"]
    assert not [fault for fault in found["missed"] if fault.startswith("calc.py:3")]


def test_only_changed_lines_count_and_a_removed_name_lowers_the_rank(service, repo):
    old = "def triple(n):\n    return n * 3\n\n\n"
    write(repo, {"calc.py": old, "app.py": "from calc import triple\n"})
    script = opening().code("main", old + WRONG).say("main", fork("b1", "b2"))
    script.code("b1", RIGHT).say("b2", put("calc.py", old + RIGHT + "# Long.\n" * 9), SUBMIT)
    run = service.begin(script, repo=str(repo))
    service.settled(run)
    view = service.api.get(f"/api/meetings/{run}")
    assert branches(view)["b1"]["removed_names"] == ["calc.py: triple"]
    assert branches(view)["b2"]["appraisal"]["statements"] == 1
    assert view["ranking"] == ["b2", "b1"] and "removes fewer public names" in view["grounds"]
    shown = service.fm.text("meeting", "show", run, "--graph", "b1")[0]
    assert "imports calc.py: triple  BROKEN: triple" in shown and "def double(n)" in shown


def edges(store, before, after):
    def tree(files):
        entries = {
            name.encode(): trees.put_bytes(store, text.encode()) for name, text in files.items()
        }
        return trees.update(store, trees.EMPTY, entries)

    found = graph(store, tree(before), tree(before | after), {})
    modules = {module.path: module for module in found.modules}
    return modules, {(e.source, e.target): (e.names, e.broken, e.new) for e in found.edges}


def test_the_graph_follows_pythons_imports(store):
    before = {
        "src/pkg/__init__.py": "from . import core\n",
        "src/pkg/core.py": "class Box:\n    def open(self): ...\n    def shut(self): ...\n",
        "src/pkg/sub/__init__.py": "",
        "src/pkg/sub/user.py": "def f():\n    from ..core import Box\n",
        "src/pkg/util.py": "LIMIT = 1\n",
        "far.py": "# import pkg.core\ntext = 'from pkg import core'\n",
    }
    core = "import os\nfrom pkg.util import LIMIT, GONE\n"
    core += "class Box:\n    def open(self, how: str): ...\n"
    modules, found = edges(store, before, {"src/pkg/core.py": core})
    assert found == {
        ("src/pkg/__init__.py", "src/pkg/core.py"): ([], [], False),
        ("src/pkg/sub/user.py", "src/pkg/core.py"): (["Box"], [], False),
        ("src/pkg/core.py", "src/pkg/util.py"): (["GONE", "LIMIT"], ["GONE"], True),
    }
    assert modules["src/pkg/core.py"].interface == ["class Box", "def Box.open(self, how: str)"]
    assert modules["src/pkg/core.py"].removed == ["Box.shut"]


def test_the_graph_follows_javascript_and_typescript(store):
    before = {
        "lib/index.ts": "export function old() {}\nexport const a = 1;\n",
        "app.tsx": "import { a, old as o } from './lib';\nconst x = <b/>;\n",
        "all.mjs": "export * from './lib/index.js';\n// import './app'\n",
        "legacy.cjs": "module.exports = { one, two: 2 };\n",
        "late.js": "const m = await import('./lib/index.ts'); require('react');\n",
    }
    new = "const l = require('../legacy.cjs');\nexport const a = <number>1, {b} = l;\n"
    new += "export interface Shape { n: number }\nexport default function f(x: string): void {}\n"
    modules, found = edges(store, before, {"lib/index.ts": new})
    assert found == {
        ("app.tsx", "lib/index.ts"): (["a", "old"], ["old"], False),
        ("all.mjs", "lib/index.ts"): ([], [], False),
        ("late.js", "lib/index.ts"): ([], [], False),
        ("lib/index.ts", "legacy.cjs"): ([], [], True),
    }
    assert modules["lib/index.ts"].interface == [
        "a",
        "b",
        "interface Shape",
        "function f(x: string): void",
    ]
    assert modules["lib/index.ts"].removed == ["old"]
    assert modules["legacy.cjs"].interface == ["one", "two"]


def test_the_graph_follows_gos_packages_to_the_file_that_declares_a_name(store):
    before = {
        "go.mod": "module example.test/shop\n",
        "cart/cart.go": "package cart\nfunc Old() {}\n",
        "errors/errors.go": "package errors\nfunc New() {}\n",
        "money/coin.go": "package money\ntype Coin int\n",
        "money/sum.go": "package money\nfunc Sum() {}\n",
        "main.go": 'package main\nimport c "example.test/shop/cart"\nfunc main() { c.Old() }\n',
    }
    cart = """package cart
import ("errors"; "example.test/shop/money")
const Most, least = 9, 1
type Cart struct { coins []money.Coin }
func (c *Cart) Add(n int) error { var Local int; money.Sum(); return errors.New("full") }
func (c *Cart) drop() {}
"""
    modules, found = edges(store, before, {"cart/cart.go": cart})
    assert found == {
        ("main.go", "cart/cart.go"): (["Old"], ["Old"], False),
        ("cart/cart.go", "money/coin.go"): (["Coin"], [], True),
        ("cart/cart.go", "money/sum.go"): (["Sum"], [], True),
    }
    assert modules["cart/cart.go"].interface == [
        "const Most, least = 9, 1",
        "type Cart struct",
        "func (c *Cart) Add(n int) error",
    ]
    assert modules["cart/cart.go"].removed == ["Old"]


def test_the_graph_follows_rusts_modules(store):
    before = {
        "Cargo.toml": '[package]\nname = "my-shop"\n',
        "src/lib.rs": "pub mod cart;\nmod money;\n",
        "src/cart/mod.rs": "pub fn old() {}\nmod line;\n",
        "src/cart/line.rs": "use super::Cart;\n",
        "src/money.rs": "pub struct Coin;\n",
        "tests/it.rs": "use my_shop::cart::{self, old as o};\n",
    }
    cart = """use std::fmt;
use crate::{money::{Coin, Note}};
mod line;
pub struct Cart { coins: Vec<Coin> }
impl Cart { pub fn add(&mut self, n: u8) {} fn drop(&self) {} }
"""
    modules, found = edges(store, before, {"src/cart/mod.rs": cart})
    assert found == {
        ("src/lib.rs", "src/cart/mod.rs"): ([], [], False),
        ("src/cart/line.rs", "src/cart/mod.rs"): (["Cart"], [], False),
        ("tests/it.rs", "src/cart/mod.rs"): (["old"], ["old"], False),
        ("src/cart/mod.rs", "src/cart/line.rs"): ([], [], False),
        ("src/cart/mod.rs", "src/money.rs"): (["Coin", "Note"], ["Note"], True),
    }
    assert modules["src/cart/mod.rs"].interface == [
        "pub struct Cart",
        "pub fn add(&mut self, n: u8)",
    ]
    assert modules["src/cart/mod.rs"].removed == ["old"]


def test_every_fault_in_real_code_parses_and_differs():
    """A fault that broke the syntax would count as caught, and flatter the tests."""
    dice, count = random.Random(1), 0
    for path in dice.sample(sorted((Path(__file__).parents[2] / "actors").rglob("*.py")), 25):
        source = path.read_bytes().replace(b"\n", b"\r\n")
        module, lines = ast.parse(source), range(10**6)
        starts = faults.line_starts(source)
        statements = faults.statements(module, lines)
        found = [f for s in statements for f in faults.faults(s, lines, starts)]
        for fault in dice.sample(found, min(len(found), 15)):
            count += 1
            assert ast.dump(ast.parse(fault.planted(source))) != ast.dump(module), (
                path,
                fault.description,
            )
    assert count > 200
