"""What counts as a plugin's own code, and how its process imports that. There is no service."""

import json
import shutil
import subprocess
import threading
from contextlib import closing

import msgspec
import pytest
from folkmoot.actors.kernel.records import STATES
from folkmoot.actors.plugins import callbacks, processes
from folkmoot.actors.plugins.callbacks import Callbacks
from folkmoot.actors.plugins.channel import Call, Code
from folkmoot.actors.plugins.turn import PluginState
from folkmoot.actors.settings.run import Hook
from folkmoot.storage.content import trees
from folkmoot.storage.errors import Error
from folkmoot.storage.upkeep.inspection import Inspection
from support.files import write

AGENT = """from folkmoot.actors import Agent
class Plugin(Agent):
    def on_message(self, expression):
        self.state["value"] = eval(expression)
"""


@pytest.fixture
def pool(store, tmp_path):
    with closing(processes.Processes(store, tmp_path, str)) as pool:
        yield pool


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    return tmp_path / "site"


def kept(store, address):
    files = trees.files(store, store.load(address, Code).tree)
    return {name.decode(): entry.kind for name, entry in files.items()}


def evaluate(pool, address, expression):
    """In a new process that runs the code at that address."""
    process = pool.start("test")
    pool.load(process, address)
    processes.value_of(process.request(Call("on_start", (), "test", 0, b"{}")))
    state = processes.value_of(process.request(Call("on_message", (expression,), "", 0, b"{}")))
    return json.loads(state)["value"]


def test_a_files_own_code_is_what_it_imports_from_its_folder(pool, store, repo):
    head = """import importlib, json, os, sys, click
sys.path.insert(0, os.path.dirname(__file__))
import near
from spaced import inner
def late():
    from lib.deep import WORD
    return WORD + importlib.import_module("named").WORD
"""
    files = {"click.py": head + AGENT, "near.py": "import far", "far.py": "WORD = 'far'"}
    files |= {"spaced/inner.py": "", "named.py": "WORD = 'b'", "lib/deep.py": "WORD = 'a'"}
    files |= {"lib/__init__.py": "", "lib/template.py": "{% not Python %}"}
    others = {"unused.py": "(", "spaced/unused.py": "", ".env": "KEY=1", "notes.txt": "old"}
    write(repo, files | others)
    address = pool.keep(f"{repo}/click.py:Plugin")
    assert kept(store, address).keys() == files.keys() - {"click.py"} | {"folkmoot_plugin/click.py"}

    write(repo, {"far.py": "(", "lib/deep.py": "WORD = 'new'", "notes.txt": "new"})
    (repo / "named.py").unlink()
    read = "open(os.path.dirname(near.__file__) + '/notes.txt').read()"
    assert evaluate(pool, address, f"late(), near.far.WORD, {read}, __file__, click.__name__") == [
        *("ab", "far", "new", f"{repo}/click.py", "click")
    ]


@pytest.mark.parametrize("name", ["my-plugin.v2.PY", "__init__.py"])
def test_a_file_can_work_in_a_child_that_is_not_forked(pool, repo, name):
    head = """import multiprocessing, words
def word():
    return words.WORD
def in_child():
    with multiprocessing.get_context("spawn").Pool(1) as children:
        return children.apply(word)
"""
    write(repo, {name: head + AGENT, "words.py": "WORD = 'kept'"})
    address = pool.keep(f"{repo}/{name}:Plugin")
    write(repo, {name: "(", "words.py": "("})
    assert evaluate(pool, address, "in_child(), __file__") == ["kept", f"{repo}/{name}"]


def test_a_package_is_kept_with_its_data_but_not_its_secrets(pool, store, site):
    head = "import importlib.resources, pathlib, dependency\n"
    files = {"mine/__init__.py": head + AGENT, "mine/data.txt": "old", "mine/.env": "KEY=1"}
    files |= {"mine/credentials.json": "{}", "mine/.git/config": "", "mine/__pycache__/a.pyc": ""}
    write(site, files | {"dependency.py": "", "other-1.dist-info/RECORD": "dependency.py,,\n"})
    address = pool.keep("mine:Plugin")
    assert kept(store, address) == {
        **dict.fromkeys(["mine/__init__.py", "mine/data.txt"], "file"),
        **dict.fromkeys(["mine/.env", "mine/credentials.json", "mine/.git"], "link"),
    }
    write(site, {"mine/data.txt": "new"})
    resource = "(importlib.resources.files('mine') / {!r}).read_text()".format
    beside = "pathlib.Path(__file__).with_name('data.txt').read_text()"
    reads = f"{resource('data.txt')}, {resource('.env')}, {beside}"
    assert evaluate(pool, address, reads) == ["old", "KEY=1", "new"]
    shutil.rmtree(site / "mine")
    assert evaluate(pool, address, beside) == "old"


@pytest.mark.needs("cc")
def test_an_installed_distribution_outlives_its_removal(pool, site):
    code = "import importlib.metadata, pathlib\n" + AGENT
    files = {"acme/agent.py": code, "acme/fast.so": "", "acme_data/words": "old"}
    files |= {"acme-1.5.dist-info/METADATA": "Name: acme\nVersion: 1.5\n"}
    write(site, files | {"acme-1.5.dist-info/RECORD": "".join(f"{name},,\n" for name in files)})
    # It spells out the stable ABI's `PyModuleDef`, so that it needs no headers.
    extension = """void *PyModule_Create2(void *, int);
    static struct { long count; void *rest[4]; const char *name, *doc; long size; void *more[5]; }
        definition = {1, {0}, "fast", "Compiled.", -1};
    void *PyInit_fast(void) { return PyModule_Create2(&definition, 3); }"""
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", site / "acme/fast.so"]
    subprocess.run(command, input=extension, text=True, check=True)
    address = pool.keep("acme.agent:Plugin")
    shutil.rmtree(site)
    words = "(pathlib.Path(__file__).parents[1] / 'acme_data/words')"
    facts = "importlib.import_module('acme.fast').__doc__, importlib.metadata.version('acme')"
    assert evaluate(pool, address, f"{facts}, {words}.read_text()") == ["Compiled.", "1.5", "old"]
    evaluate(pool, address, f"{words}.write_text('written')")
    assert evaluate(pool, address, f"{words}.read_text()") == "written"


def test_an_editable_project_gives_its_version(pool, store, site):
    origin = {"url": site.as_uri(), "dir_info": {"editable": True}}
    files = {"METADATA": "Name: mine\nVersion: 0.3\n", "direct_url.json": json.dumps(origin)}
    write(site / "mine-0.3.dist-info", files)
    write(site, {"mine.py": AGENT})
    assert store.load(pool.keep("mine:Plugin"), Code).version.startswith("0.3 (")


def test_check_names_missing_code(pool, store, repo):
    write(repo, {"a.py": AGENT})
    address = pool.keep(f"{repo}/a.py:Plugin")
    with store.write() as txn:
        STATES.put(txn, "a", msgspec.msgpack.encode(PluginState(plugin_code=address)))
    lost = store.put(AGENT.encode())
    store.drop(lambda: [lost])
    with store.read() as txn:
        inspection = Inspection(store, txn)
        inspection.run()
    assert ["a.py" in damage.why for damage in inspection.damage] == [True]


def test_idle_transient_processes_make_room_and_busy_ones_are_waited_for(pool, monkeypatch):
    monkeypatch.setattr(processes, "MAX_TRANSIENT", 2)
    started = {"lasting": pool.start("lasting")}

    def start(name):
        with pool.in_use(name):
            started[name] = pool.start(name, transient=True)

    def stopped():
        return {name for name, process in started.items() if process.is_stopped}

    start("a")
    start("b")
    with pool.in_use("a"):
        start("c")
        assert stopped() == {"b"}
        with pool.in_use("c"):
            waiting = threading.Thread(target=start, args=["d"])
            waiting.start()
            waiting.join(0.2)
            assert waiting.is_alive()
        waiting.join()
    assert stopped() == {"b", "c"}


def test_a_hook_keeps_its_process_until_any_of_its_code_changes(pool, repo):
    hook = """calls = []
def hear(event):
    import words
    calls.append(words.WORD)
    open(event["file"], "w").write(" ".join(calls))
"""
    hooks = Callbacks(pool)

    def call(files):
        write(repo, files)
        hooks.call(Hook(call=f"{repo}/hook.py:hear"), {"file": str(repo / "out")})
        return (repo / "out").read_text()

    assert call({"hook.py": hook, "words.py": "WORD = 'a'"}) == "a"
    assert call({}) == "a a"
    assert call({"words.py": "WORD = 'b'"}) == "b"
    with pytest.raises(Error, match="SyntaxError"):
        call({"words.py": "("})
    assert call({"words.py": "WORD = 'c'"}) == "c"


def test_a_hooks_import_does_not_count_against_its_call(pool, repo, monkeypatch):
    monkeypatch.setattr(callbacks, "TIMEOUT", 0.1)
    hook = """import threading, time
time.sleep(1)  # A slow import.
open(__file__ + ".imported", "w").close()
def hear(event):
    threading.Event().wait()
"""
    write(repo, {"hook.py": hook})
    with pytest.raises(Error, match=r"It took over 0\.1 s"):
        Callbacks(pool).call(Hook(call=f"{repo}/hook.py:hear"), {})
    assert (repo / "hook.py.imported").exists()
