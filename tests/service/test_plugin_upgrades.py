"""Attaching a plugin again, and what runs after a restart."""

import shutil
import signal

import pytest
from folkmoot.actors.plugins.keeping import COPIES
from folkmoot.runtime.client import Error
from support.command import branches
from support.files import write
from support.script import RIGHT, opening
from support.service import Service, eventually

PLUGIN = """from folkmoot.actors import Agent

class Plugin(Agent):
    def on_start(self):
        {start}

    def on_message(self, envelope):
        {late} import WORD
        self.state["n"] = self.state.get("n", 0) + 1
        self.reply(envelope, f"{{WORD}} {{self.state['n']}}")
"""


def beside(word, start="pass"):
    return {
        "plugin.py": PLUGIN.format(start=start, late="from words"),
        "words.py": f"WORD = {word!r}",
    }


def install(site, version, word, module="loud"):
    shutil.rmtree(site, ignore_errors=True)
    about = f"loud-{version}.dist-info"
    files = {
        "loud/__init__.py": "",
        module.replace(".", "/") + ("/__init__.py" if module == "loud" else ".py"): PLUGIN.format(
            start="pass", late="from loud.words"
        ),
        "loud/words.py": "import pathlib\nWORD = pathlib.Path(__file__).with_name('w').read_text()",
        "loud/w": word,
        f"{about}/METADATA": f"Metadata-Version: 2.1\nName: loud\nVersion: {version}\n",
        f"{about}/entry_points.txt": f"[folkmoot.agents]\nloud = {module}:Plugin\n",
    }
    write(site, files | {f"{about}/RECORD": "".join(f"{name},,\n" for name in files)})


def test_a_package_upgrades_and_a_restart_runs_what_last_attached_well(fm):
    site, folder = fm.folder / "site", fm.folder / "mine"
    install(site, "1.0", "one")
    write(folder, beside("one"))
    write(fm.home, beside("one"))
    fm.env["PYTHONPATH"] = str(site)
    service = Service(fm, '[[agents]]\nid = "set"\nsource = "plugin.py:Plugin"\n')

    def answers():
        return [service.api.ask(id, "").text for id in ("loud", "mine", "set")]

    assert [*service.agents()] == ["set"]  # An installed package starts nothing.
    assert fm("agent", "attach", "loud")["code_version"].startswith("1.0 (")
    service.api.post("/api/agents", id="mine", source=f"{folder}/plugin.py:Plugin")
    assert answers() == ["one 1"] * 3

    install(site, "2.0", "two", module="loud.moved")
    version = fm("agent", "attach", "loud")["code_version"]
    assert version.startswith("2.0 (") and version in fm.text("agent", "list")[0]
    assert version in service.http.get("/agents").text
    write(folder, beside("edited"))
    write(fm.home, beside("two"))
    assert answers() == ["two 2", "one 2", "one 2"]

    service.restart(signal.SIGKILL)
    assert answers() == ["two 3", "one 3", "two 3"]

    write(fm.home, beside("three", start="1 / 0"))
    service.restart()
    assert answers() == ["two 4", "one 4", "two 4"]
    assert "ZeroDivisionError" in service.agents()["set"]["error"]

    # Only the store has the code now, in a backup that was made after `gc`.
    service.stop()
    shutil.rmtree(site)
    shutil.rmtree(folder)
    (fm.home / "plugin.py").unlink()
    assert fm("gc")["objects"]
    fm("backup", fm.folder / "backup")
    shutil.rmtree(fm.home)
    fm("restore", fm.folder / "backup")
    assert not (fm.home / COPIES).exists()
    service.start()
    assert answers() == ["two 5", "one 5", "two 5"]
    assert service.agents()["loud"]["code_version"] == version


@pytest.mark.parametrize(
    ("id", "broken", "said"),
    [
        ("syntax", {"plugin.py": "class Plugin(:"}, "SyntaxError"),
        ("late", {"words.py": "return"}, "words.py, line 1"),
        ("ends", {"plugin.py": "import os\nos._exit(3)"}, "exited with status 3"),
        ("start", beside("new", start="self.state['n'] = 99; 1 / 0"), "ZeroDivisionError"),
    ],
)
def test_new_code_that_fails_is_refused_and_the_old_answers(service, id, broken, said):
    folder = service.fm.folder / id

    def attach(files, **fields):
        write(folder, files)
        return service.api.post("/api/agents", id=id, source=f"{folder}/plugin.py:Plugin", **fields)

    old = attach(beside("old"))["code_version"]
    with pytest.raises(Error, match=said):
        attach(broken, card="worker")
    assert service.api.ask(id, "").text == "old 1"
    assert [service.agents()[id][key] for key in ("code_version", "role")] == [old, "plugin"]

    assert attach(beside("new"))["code_version"] != old
    assert service.api.ask(id, "").text == "new 2"
    assert not service.agents()[id]["error"]

    service.api.request("DELETE", f"/api/agents/{id}")
    with pytest.raises(Error, match=said):
        attach(broken)
    assert id not in service.agents()


def test_a_swap_and_a_detachment_outlast_a_change_to_the_card_of_the_settings(fm):
    write(fm.home, beside("one") | {"card.toml": 'role = "plugin"'})
    entry = '[[agents]]\nid = "{}"\nsource = "plugin.py:Plugin"\ncard = "card.toml"\n'.format
    service = Service(fm, "".join(map(entry, ("plain", "swapped", "detached"))))
    service.api.post("/api/cards", agent="swapped", card="worker")
    service.api.request("DELETE", "/api/agents/detached")
    write(fm.home, {"card.toml": 'role = "auditor"'})
    service.restart()
    roles = {id: agent["role"] for id, agent in service.agents().items()}
    assert roles == {"plain": "auditor", "swapped": "worker"}


def test_a_mistyped_source_is_named_at_once(fm):
    assert "names no class" in fm.error("agent", "attach", "folder/plugin")
    assert "There is no file" in fm.error("agent", "attach", "gone.py:Plugin")

    settings = '[[agents]]\nid = "typo"\nsource = "gone.py:Plugin"\n'
    write(fm.repo, {"folkmoot.toml": settings})
    assert f"There is no file {fm.repo}/gone.py" in fm.error("trust", fm.repo)
    (fm.repo / "folkmoot.toml").unlink()
    fm.settings(settings)
    assert f"There is no file {fm.home}/gone.py" in fm.error("agent", "list")
    write(fm.home, {"gone.py": "import not_installed"})
    assert "not_installed" in fm.text("doctor", status=1)[0]


def test_a_repositorys_new_plugin_hears_the_first_event_of_its_run(fm):
    listener = """from folkmoot.actors import Agent

class Plugin(Agent):
    def on_start(self):
        self.get("/api/agents")
        self.join("#events/run.*")

    def on_message(self, envelope):
        self.state.setdefault("first", envelope.data.get("type"))
        self.reply(envelope, self.state["first"])
"""
    settings = '[[agents]]\nid = "listener"\nsource = "listener.py:Plugin"\n'
    write(fm.repo, {"listener.py": listener, "folkmoot.toml": settings})
    fm("trust", fm.repo)
    service = Service(fm)
    service.event("run.created", run=service.begin(opening()))
    assert service.api.ask("listener", "").text == "run.created"


def test_only_an_owner_can_have_a_plugin_load_code(service):
    write(service.fm.folder, beside("old"))
    service.api.post("/api/agents", id="kept", source=f"{service.fm.folder}/plugin.py:Plugin")
    write(service.fm.folder, beside("new"))
    peer = service.outsider("peer", card="plugin")
    peer.post("/api/messages", to="kept", topic="rouse", data={"from_disk": True})
    assert peer.ask("kept", "").text == "old 1"
    service.api.post("/api/messages", to="kept", topic="rouse", data={"from_disk": True})
    assert peer.ask("kept", "").text == "new 2"


def test_a_run_keeps_its_roles_code_through_a_restart(fm):
    coder = f"""import os, time
from folkmoot.actors import Agent

class Coder(Agent):
    def on_assignment(self, job):
        open({str(fm.folder / "began")!r}, "w").close()
        while os.path.exists(__file__):
            time.sleep(0.1)
        self.write("calc.py", {RIGHT!r})
        self.hand_in("submit", summary="Done.")
"""
    write(fm.home, {"coder.py": coder, "coder.toml": 'role = "coder"\nplugin = "coder.py:Coder"'})
    service = Service(fm, 'cards = ["coder.toml"]\n')
    run = service.begin(opening())
    eventually((fm.folder / "began").exists)
    service.stop(signal.SIGKILL)
    (fm.home / "coder.py").unlink()
    service.start()
    assert branches(service.api.get(f"/api/meetings/{service.meeting(run)}"))["main"]["passes"]
    listed = service.api.get("/api/agents", run=run)["items"]
    assert [agent["role"] for agent in listed if agent["code_version"]] == ["coder"]
