"""The project's own code among its dependencies is never shown in the place of the workspace's."""

import json
import subprocess
import sys

import pytest
from folkmoot.actors.sandbox.workspace import SandboxWorkspace
from folkmoot.actors.settings.run import RunSettings, Sandbox
from support.bench import new_job
from support.files import write

KINDS = [pytest.param(k, marks=pytest.mark.sandbox(k)) for k in ("bubblewrap", "landlock")]


def output_of(line, repo, files, kind, side="tester"):
    workspace = write(repo.parent / "workspace", files)
    lent = (".venv", "node_modules")
    settings = RunSettings(repo=str(repo), sandbox=Sandbox(kind=kind), dependency_dirs=lent)
    sandbox = SandboxWorkspace(settings, workspace, repo.parent / "home", side)
    return sandbox.run(["/bin/sh", "-c", line], 120, new_job()).output


def install(packages, name, files, origin=None):
    write(packages, files)
    metadata = {"RECORD": "".join(f"{path},,\n" for path in files)}
    write(packages / f"{name}-1.dist-info", metadata | {"direct_url.json": json.dumps(origin)})


@pytest.mark.parametrize("sandbox", KINDS)
def test_python_distributions(tmp_path, sandbox):
    repo = tmp_path / "project"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", repo / ".venv"], check=True)
    (packages,) = repo.glob(".venv/lib/*/site-packages")
    copy = "print('secret')\n"
    from_a_wheel = {"calc/__init__.py": copy, "added.py": copy, "../../../bin/tool": copy}
    install(packages, "my_calc", from_a_wheel)
    write(packages, {"__pycache__/added.cpython-311.pyc": copy})
    origin = {"url": (repo / "parts/one").as_uri(), "dir_info": {}}
    install(packages, "one", {"shared/one/__init__.py": copy}, origin)
    install(packages, "other", {"shared/other/__init__.py": "print('other')\n"})
    files = {
        "pyproject.toml": "[project]\nname = 'My-Calc'\n",
        "lib/calc/__init__.py": "print('calc')\n",
        "parts/one/src/shared/one/__init__.py": "print('one')\n",
    }
    imports = "-c 'import calc, shared.one, shared.other'"
    output = output_of(f"python {imports}; grep -rs secret .venv/", repo, files, sandbox)
    assert output == "calc\none\nother\n"
    isolated = output_of(f"python -I {imports}", repo, files, sandbox)
    assert isolated == output if sandbox == "bubblewrap" else "PermissionError" in isolated


@pytest.mark.parametrize("sandbox", KINDS)
def test_node_packages_and_caches(tmp_path, sandbox):
    repo = write(tmp_path / "project", {"parts/two/a.js": ""})
    copies = ("one", ".pnpm/two@file+parts+two/node_modules/two", ".cache", ".vite")
    write(repo / "node_modules", {f"{name}/a.js": "secret\n" for name in copies})
    write(repo / "node_modules", {"other/a.js": "other\n"})
    manifest = json.dumps({"dependencies": {"one": "file:parts/one", "other": "^1"}})
    files = {"package.json": manifest, "parts/one/a.js": "one\n"}
    found = output_of("grep -Rsh . node_modules/ | sort", repo, files, sandbox).split()
    assert found == (["one", "other"] if sandbox == "bubblewrap" else ["other"])


@pytest.mark.sandbox("bubblewrap")
def test_a_link_in_the_workspace_stands_in_for_nothing(tmp_path):
    repo = write(tmp_path / "project", {"node_modules/one/a.js": "secret"})
    outside = write(tmp_path / "outside", {"a.js": "secret"})
    (tmp_path / "workspace").mkdir()
    (tmp_path / "workspace/one").symlink_to(outside)
    files = {"package.json": json.dumps({"dependencies": {"one": "file:one"}})}
    assert output_of("ls node_modules/one && echo empty", repo, files, "bubblewrap") == "empty\n"
