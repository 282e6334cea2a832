"""The example package, installed by pip into a folder that no other test sees."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.board import Project
from support.files import write
from support.service import Service

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "link-checker"


def python(*arguments, **options):
    command = [sys.executable, "-m", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    source = shutil.copytree(EXAMPLE, folder / "source")  # A build leaves files beside its source.
    python("pip", "install", "--no-deps", "--target", folder / "site", source)
    return str(folder / "site")


def test_its_own_tests_pass(site):
    alone = {"PYTHONPATH": site, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    python("pytest", "-p", "no:cacheprovider", cwd=EXAMPLE, env=os.environ | alone)


def test_it_finishes_a_task_for_a_service(site, fm):
    fm.env["PYTHONPATH"] = site
    project = Project(Service(fm))
    write(project.folder, {"README.md": "[Guide](guide.md)"})
    fm("agent", "attach", "links", "--id", "links", "--card", EXAMPLE / "checker.toml")
    options = "--id", "check", "--type", "links", "--project", project.id, "--risk", "low"
    fm("task", "add", "Check the links", *options)
    project.until("check", "done")
    report = fm.text("task", "output", "check")[0]
    assert report == "- `README.md` links to `guide.md`: no such file\n"
