"""Tests that call git, or that look above the run's folder."""

import pytest
from folkmoot.actors.verdicts.baseline import not_counted
from support.command import LEAN
from support.files import commit, write

BLIND = (
    {"tests/test_double.py": "import calc\ndef test_it(): assert calc.double(4) == 8\n"},
    "test_it",
)
RIGHT = "def double(n): return n * 2\n"
GIT = """import pathlib, subprocess, calc
def git(line): return subprocess.getoutput("git " + line)
"""
FROM_THE_TOP = """TOP = pathlib.Path(git("rev-parse --show-toplevel"))
def test_version(): assert calc.VERSION == (TOP / "VERSION").read_text()
def test_table(): assert calc.UNIT == pathlib.Path("../../shared/unit.txt").read_text()
def test_own_file(): assert (TOP / "packages/calc/calc.py").samefile("calc.py")
def test_clean(): assert git("status --porcelain") == ""
def test_no_secret(): assert not (TOP / ".env").exists()
"""
CALC = "VERSION = '1'\nUNIT = 'm'\n"


def in_sub_folder(trial, above, files, **settings):
    top = trial.repo
    trial.repo = top / "packages/calc"
    write(trial.repo, files)
    commit(write(top, above | {".gitignore": ".env\n", ".env": "KEY=1"}))
    return trial.start(files, **settings)


def test_a_run_in_a_sub_folder_finds_the_rest_of_the_repository(trial, kind):
    trial.kind = kind
    files = {"calc.py": CALC, "tests/test_top.py": GIT + FROM_THE_TOP}
    in_sub_folder(trial, {"VERSION": "1", "shared/unit.txt": "m"}, files)
    assert not_counted(trial.baseline) == {}
    trial.spec().tests(*BLIND)
    refusal = trial.refusal({"calc.py": "VERSION = '2'\nUNIT = 'km'\n" + RIGHT})
    assert "test_version: failed" in refusal
    assert "test_table: failed" in refusal
    assert trial.passes({"calc.py": CALC + RIGHT}).passed == 6


def test_a_walk_of_the_repository_enters_the_other_folders(trial, kind):
    trial.kind = kind
    test = """import calc, pathlib
def test_users():
    for user in pathlib.Path("../..").rglob("*.uses"): assert hasattr(calc, user.read_text())
"""
    files = {"calc.py": CALC, "tests/test_users.py": test}
    in_sub_folder(trial, {"apps/web/calc.uses": "UNIT"}, files).spec().tests(*BLIND)
    assert "test_users: failed" in trial.refusal({"calc.py": RIGHT})
    trial.passes({"calc.py": CALC + RIGHT})


def test_pytests_settings_above_the_folder_hold_as_they_do_for_the_user(trial, kind):
    trial.kind = kind
    settings = """[pytest]
testpaths = packages
filterwarnings = error
addopts = --deselect packages/calc/test_calc.py::test_slow
"""
    test = """def test_root(pytestconfig): assert (pytestconfig.rootpath / "pytest.ini").exists()
def test_slow(): assert 0
"""
    in_sub_folder(trial, {"pytest.ini": settings}, {"calc.py": "", "test_calc.py": test})
    assert list(trial.baseline.cases) == trial.baseline.passed == ["test_calc.py::test_root"]
    trial.spec().tests(*BLIND).passes({"calc.py": RIGHT})


def test_a_package_beside_it_that_is_installed_by_its_path_is_found(trial, kind):
    trial.kind = kind
    path = {"PYTHONPATH": f"{trial.repo}/packages/base"}
    files = {"test_base.py": "import base\ndef test_it(): assert base.TWO == 2\n"}
    in_sub_folder(trial, {"packages/base/base.py": "TWO = 2\n"}, files, env=LEAN | path)
    assert trial.baseline.passed == ["test_base.py::test_it"]


@pytest.mark.sandbox
@pytest.mark.parametrize("shown", ["../..", "../../shared/built"])
def test_what_the_settings_show_of_the_rest_is_still_there(trial, shown):
    test = "def test_it(): assert open('../../shared/built/table') and open('../../shared/a')"
    trial.read = (shown,)
    above = {"shared/.gitignore": "built", "shared/built/table": "1", "shared/a": "1"}
    in_sub_folder(trial, above, {"test_table.py": test})
    assert trial.baseline.passed == ["test_table.py::test_it"]


def test_the_rest_of_the_repository_is_as_it_is_in_the_folder(trial):
    test = """import calc, glob
def test_names(): assert not {open(p).read() for p in glob.glob("../../banned/*")} & {*dir(calc)}
def test_no_secret(): assert not glob.glob("../../*.pem")
"""
    top = trial.repo
    files = {"calc.py": "", "tests/test_names.py": test}
    in_sub_folder(trial, {"banned/a": "removed", "banned/b": "old"}, files)
    (top / "banned/a").unlink()
    key = "-----BEGIN PRIVATE KEY-----\n" + "A" * 64
    write(top, {"banned/b": "edited", "banned/c": "untracked", "key.pem": key})
    trial.start(files).spec().tests(*BLIND)
    assert not_counted(trial.baseline) == {}
    for name in ("edited", "untracked"):
        assert "test_names: failed" in trial.refusal({"calc.py": f"{RIGHT}{name} = 1\n"})
    trial.passes({"calc.py": f"{RIGHT}removed = old = 1\n"})


GENERATED = """def test_generated():
    pathlib.Path("names.txt").write_text(" ".join(n for n in dir(calc) if n[0] != "_"))
    assert git("{}") == ""
"""
AGAINST_HEAD = """def test_api(): assert open("api.txt").read().startswith(git("show HEAD:api.txt"))
def test_spaces(): assert git("diff --check") == ""
"""


@pytest.mark.parametrize("question", ["status --porcelain", "diff HEAD", "diff -- names.txt"])
def test_a_test_that_demands_a_clean_tree_holds_for_right_work(trial, question):
    test = GIT + GENERATED.format(question)
    files = {"calc.py": "", "names.txt": "", "tests/test_clean.py": test}
    (trial.repo / "a link").symlink_to("calc.py")
    commit(write(trial.repo, files))
    trial.start(files).spec().tests(*BLIND)
    assert "test_generated: failed" in trial.refusal({"calc.py": RIGHT})
    trial.passes({"calc.py": RIGHT, "names.txt": "double"})


def test_a_test_that_compares_with_head_sees_the_change(trial):
    test = GIT + AGAINST_HEAD + GENERATED.format("status --porcelain")
    files = {"calc.py": "", "names.txt": "", "api.txt": "half\n", "tests/test_git.py": test}
    commit(write(trial.repo, files))
    trial.start(files).spec().tests(*BLIND)
    right = {"calc.py": RIGHT, "names.txt": "double", "api.txt": "half\ndouble\n"}
    assert "test_api: failed" in trial.refusal(right | {"api.txt": "double\n"})
    assert "test_spaces: failed" in trial.refusal(right | {"new.txt": "A space. \n"})
    trial.passes(right)


def test_commands_are_judged_the_same_way(trial):
    files = {"calc.py": "", "copy.txt": ""}
    commit(write(trial.repo, files))
    verify = ("cp calc.py copy.txt && git diff --exit-code", "git diff --check")
    trial.start(files, verify=verify).spec().tests(*BLIND)
    right = {"calc.py": RIGHT, "copy.txt": RIGHT}
    assert "--exit-code: failed" in trial.refusal({"calc.py": RIGHT})
    assert "--check: failed" in trial.refusal(right | {"new.txt": "A space. \n"})
    trial.passes(right)


@pytest.mark.needs("cargo")
def test_a_member_of_a_cargo_workspace_is_tested_alone(trial):
    package = '[package]\nname = "{}"\nversion = "0.1.0"\nedition.workspace = true\n'
    above = {
        "Cargo.toml": '[workspace]\nmembers = ["packages/*"]\npackage.edition = "2021"\n',
        "packages/base/Cargo.toml": package.format("base"),
        "packages/base/src/lib.rs": "pub const TWO: i32 = 2;\n#[test]\nfn other() {}\n",
    }
    files = {
        "Cargo.toml": package.format("calc") + '[dependencies]\nbase.path = "../base"\n',
        "src/lib.rs": "/// ```\n/// assert_eq!(calc::two(), 2);\n/// ```\n"
        "pub fn two() -> i32 { base::TWO }\n",
    }
    in_sub_folder(trial, above, files)
    assert trial.baseline.passed == ["src/lib.rs::doc two"]
