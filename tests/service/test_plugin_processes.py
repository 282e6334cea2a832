"""A plugin's process: what ends it, and what crosses to the service."""

import json
import signal
from pathlib import Path

import pytest
from folkmoot.runtime.client import Error
from support.command import Folkmoot
from support.service import Service, eventually

# It evaluates what it is sent.
PLUGIN = """import ctypes, dataclasses, logging, os, pathlib, re, subprocess, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
from folkmoot.actors import Agent, Error

def spin():
    while True:
        pass

def spin_in_c():
    re.match("(a+)+$", "a" * 99 + "b")

def later(work):
    signal = f"{__file__}.go"
    os.mkfifo(signal)
    threading.Thread(target=lambda: (open(signal).read(), work())).start()
    return signal

def tell(text):
    logging.getLogger(__name__).info(text)

def children():
    return [subprocess.Popen(["sleep", "999"], start_new_session=new).pid for new in (0, 1)]

def caught(work):
    try:
        work()
    except Exception as error:
        return [type(error).__name__, isinstance(error, Error), getattr(error, "hint", "")]

@dataclasses.dataclass
class Point:
    x: int

class Plugin(Agent):
    def on_start(self):
        self.state["starts"] = self.state.get("starts", 0) + 1
        self.kept = []

    def on_message(self, envelope):
        self.state["turns"] = self.state.get("turns", 0) + 1
        self.reply(envelope, value=eval(self.text(envelope), globals() | locals()))
"""
SETTINGS = """[service]
rate = 10000
plugin_memory_mib = 150
[tests.env]
API_TOKEN = "Sup3r-secret-value-123"
"""


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    with Folkmoot(folder, folder) as fm:
        yield Service(fm, SETTINGS)


@pytest.fixture(scope="module")
def hasty(tmp_path_factory):
    """Only for what must overrun a deadline, since a loaded machine can make any turn overrun."""
    folder = tmp_path_factory.mktemp("hasty")
    with Folkmoot(folder, folder) as fm:
        yield Service(fm, "[service]\nrate = 10000\nturn_deadline = 5\n")


def attached(service, id):
    service.attach(id, PLUGIN)
    return lambda expression: service.api.ask(id, expression, wait=60).data["value"]


def logged(service, id):
    lines = (line for line in service.log() if line.get("actor") == id)
    return "\n".join(line["message"] for line in lines)


def are_gone(pids):
    def is_gone(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
        except OSError:
            return True

    return eventually(lambda: all(map(is_gone, pids)))


@pytest.mark.parametrize(
    ("id", "hang", "place"),
    [("sleeps", "time.sleep(999)", "on_message"), ("in-c", "spin_in_c()", "spin_in_c")],
)
def test_a_hang_is_killed_once_with_its_children_and_logged_with_its_stack(hasty, id, hang, place):
    ask = attached(hasty, id)
    pids = ask("[os.getpid(), *children()]")
    with pytest.raises(Error, match=rf"took over 5 s, at {id}\.py:\d+ in {place}"):
        ask(f"self.write('a', 'a'), {hang}")
    assert are_gone(pids)
    assert ask("self.state, self.files()") == [{"starts": 2, "turns": 2}, []]
    assert hasty.agents()[id]["restarts"] == 1
    assert f"in {place}" in logged(hasty, id)


@pytest.mark.parametrize(
    ("id", "fault", "said"),
    [
        ("spins", "spin", "spun for over 5 s"),
        ("spins-in-c", "spin_in_c", "spun for over 5 s"),
        ("leaks", "lambda: self.kept.append(b'x' * (200 << 20))", "more than 150 MiB"),
        ("quits", "lambda: os._exit(3)", "exited with status 3"),
    ],
)
def test_a_fault_between_turns_restarts_it_with_its_state(request, id, fault, said):
    service = request.getfixturevalue("hasty" if "spin" in fault else "service")
    ask = attached(service, id)
    *pids, go = ask(f"[os.getpid(), *children(), later({fault})]")
    Path(go).write_text("")
    assert said in eventually(lambda: service.agents()[id]["error"])
    assert are_gone(pids[:2])
    assert ask("self.state") == {"starts": 2, "turns": 2}
    assert [service.agents()[id][key] for key in ("restarts", "dead_letters")] == [1, 0]
    assert said in logged(service, id)


def test_a_process_that_dies_in_a_turn_is_that_turns_crash(service):
    ask = attached(service, "dies")
    with pytest.raises(Error, match="Segmentation fault"):
        ask("ctypes.string_at(0)")
    assert "in on_message" in logged(service, "dies")


def test_what_it_prints_reaches_the_log_masked(service):
    ask = attached(service, "loud")
    ask("print('printed', 'Sup3r-secret-value-123'), os.write(1, b'raw \\xff\\n')")
    ask("tell('logged'), sys.stdin.read(), os.system('echo from a child')")
    eventually(lambda: "from a child" in logged(service, "loud"))
    assert ask("print('flood\\n' * 1_000_000) or 'fine'") == "fine"
    with pytest.raises(Error, match="ZeroDivisionError"):
        ask("1 / 0")
    for text in ("printed", "raw", "INFO logged", "too much", "Traceback", 'loud.py", line'):
        eventually(lambda text=text: text in logged(service, "loud"))
    assert "Sup3r" not in json.dumps(service.log())


def test_the_api_is_the_same_across_processes(service):
    ask = attached(service, "api")
    assert ask("os.getpid()") != service.process.pid
    ask("self.kept.append(Point(1))")
    assert ask("self.kept") == [{"x": 1}]
    assert ask("caught(lambda: self.read('none'))") == ["FileNotFoundError", False, ""]
    assert ask("caught(lambda: self.read('../x'))") == ["Denied", True, ""]
    assert ask("caught(lambda: self.get('/none'))")[:2] == ["NotFound", True]
    assert "keyword" in ask("caught(lambda: self.get('/none'))")[2]
    assert ask("caught(lambda: self.send('api', x=object()))")[0] == "TypeError"
    assert ask("self.write(pathlib.Path('a'), 'é' * 10**6) or len(self.read('a'))") == 10**6
    assert ask(f"self.pull({service.api.share([1], ['api'])!r})") == [1]
    assert ask("envelope.topic, envelope.run, self.address") == ["text", "", "api"]
    threads = "[*ThreadPoolExecutor(4).map(lambda _: self.files(), range(40))]"
    assert ask(threads) == [["a"]] * 40


def test_a_detached_plugin_ends_even_in_a_turn(service):
    ask = attached(service, "leaves")
    pids = ask("[os.getpid(), *children()]")
    began = service.fm.folder / "began"
    service.api.send("leaves", f"open({str(began)!r}, 'w'), time.sleep(999)")
    eventually(began.exists)
    service.api.request("DELETE", "/api/agents/leaves")
    assert are_gone(pids)
    assert "took over" not in logged(service, "leaves")


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_it_dies_with_the_service(service, how):
    ask = attached(service, f"mortal-{how:d}")
    *pids, go = ask("[os.getpid(), subprocess.Popen(['sleep', '999']).pid, later(spin_in_c)]")
    Path(go).write_text("")
    service.restart(how)
    assert are_gone(pids)
