"""Running the installed `folkmoot`."""

import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from folkmoot.actors.sandbox import sandboxes
from folkmoot.runtime.home import indexes
from folkmoot.storage.db.store import Store
from folkmoot.storage.upkeep import pages
from folkmoot.storage.upkeep.inspection import Inspection

PROGRAM = Path(sys.executable).with_name("folkmoot")
# Runs are tested in this Python, whose pytest plugins take seconds to load.
UNUSED = ("cacheprovider", "debugging", "pastebin", "threadexception", "unraisableexception")
LEAN = {
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTEST_ADDOPTS": " ".join(f"-p no:{plugin}" for plugin in UNUSED),
}


def clear_environment():
    for name in list(os.environ):
        if name.startswith(("FOLKMOOT_", "ANTHROPIC_", "OPENAI_", "GIT_", "VIRTUAL_ENV", "CONDA_")):
            del os.environ[name]
        if name.startswith(("GITHUB_", "GH_", "GITEA_", "OTEL_")):
            del os.environ[name]
    os.environ.pop("COLUMNS", None)  # Pytest's workers inherit 80, which would wrap the output.
    os.environ.update({"NO_PROXY": "127.0.0.1,localhost", "no_proxy": "127.0.0.1,localhost"})
    os.environ.update({"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull})


def sound(home):
    """Whatever a test has done, `check` finds no damage."""
    with closing(Store(home / "store")) as store, store.read() as txn:
        assert not pages.walk(store).damage
        (found := Inspection(store, txn)).run()
        assert not (damage := [*found.damage, *indexes.dangling(txn)]), damage


class Folkmoot:
    def __init__(self, folder, repo):
        self.folder, self.repo, self.home = folder, repo, folder / "home"
        self.env = {"FOLKMOOT_HOME": str(self.home)}
        self.env["FOLKMOOT_TESTS_ENV"] = json.dumps(LEAN)
        self.env["FOLKMOOT_TESTS_FAULTS"] = "0"  # Each costs a test run.
        # Scripts say how each branch of a fork ends, whichever is faster.
        self.env["FOLKMOOT_LIMITS_FINISH_SIBLINGS"] = "true"
        if sandboxes.unavailable():  # The tests that are about the sandbox are marked.
            self.env["FOLKMOOT_SANDBOX_ENABLED"] = "false"
        self._started, self.program, self.damaged = [], (PROGRAM,), False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
            process.communicate()
        if not self.damaged and (self.home / "store/data.mdb").exists():
            sound(self.home)

    def start(self, *arguments, program=(), **options):
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            [*(program or self.program), *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | self.env,
            **{"stdin": subprocess.DEVNULL, "stdout": pipe, "stderr": pipe, "text": True} | options,
        )
        self._started.append(process)
        return process

    def finish(self, process, status=0):
        out, err = process.communicate()
        assert "Traceback" not in err
        assert process.returncode == status, f"{out[-3000:]}\n{err}"
        return out, err

    def text(self, *arguments, status=0):
        """Standard output and standard error."""
        return self.finish(self.start(*arguments), status)

    def __call__(self, *arguments, status=0):
        return json.loads(self.text(*arguments, "--json", status=status)[0])

    def error(self, *arguments):
        """What a command that fails tells a person."""
        err = self.text(*arguments, status=1)[1]
        assert err.count("Error: ") >= 1 and "fault in Folkmoot" not in err, err
        return err

    def settings(self, text):
        self.home.mkdir(exist_ok=True)
        (self.home / "folkmoot.toml").write_text(text)

    def run_arguments(self, model):
        model = model if isinstance(model, str) else model.save(self.folder / "replies.jsonl")
        return "run", "Double a number.", "--repo", self.repo, "--model", model

    def run(self, model, *flags, status=0):
        """`model` is a name or a script."""
        return self(*self.run_arguments(model), *flags, status=status)

    def accepted(self, script):
        run = self.run(script)
        self("meeting", "decide", run["meeting"], "accept")
        return run["run"]

    def evidence(self, run):
        return branches(self("meeting", "show", run["meeting"]))

    def heard(self, snapshot):
        """All that an agent was told on its way to a snapshot."""
        steps = self("snapshot", "trace", snapshot)["steps"]
        said = (m for step in steps for m in step["messages"] if m["role"] != "assistant")
        return "\n".join(message.get("text", "") for message in said)


def branches(view):
    return {branch["id"]: branch for branch in view["branches"]}
