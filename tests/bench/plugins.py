"""What a plugin's own process costs, beside the same class in the runtime's process.

python tests/bench/plugins.py
"""

import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from folkmoot.actors.plugins import loading
from folkmoot.runtime.connection.local import LocalConnection
from folkmoot.runtime.operations.admin.agents import AddAgent
from folkmoot.runtime.operations.admin.messages import SendMessage

COUNTER = """from folkmoot.actors import Agent

class Counter(Agent):
    def on_message(self, envelope):
        self.state["n"] = self.state.get("n", 0) + 1
        self.reply(envelope, str(self.state["n"]))
"""


def compare(title, rounds, **ways):
    """Print the median of each way. They take turns, so that each meets the same load."""
    seconds = {name: [] for name in ways}
    for _ in range(rounds):
        for name, way in ways.items():
            began = time.perf_counter()
            way()
            seconds[name].append(time.perf_counter() - began)
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    ours, peer = medians.values()
    figures = ", ".join(f"{name} {median * 1000:.2f} ms" for name, median in medians.items())
    print(f"{title}: {figures}, {ours / peer:.1f} times")


def main(folder):
    (folder / "counter.py").write_text(COUNTER)
    source = f"{folder}/counter.py:Counter"
    counter = runpy.run_path(str(folder / "counter.py"))["Counter"]
    link = LocalConnection(folder / "home")
    card = {"role": "plugin", "temperament": {"rate": 0}}
    link.call(AddAgent("apart", card, source))
    link.call(AddAgent("within", card, loading.register_class(counter)))

    def ask(id):
        assert link.call(SendMessage(id, wait=10)).reply

    compare("Round trip", 1000, own_process=lambda: ask("apart"), within=lambda: ask("within"))

    processes = link.owner.runtime.plugin_processes
    code = processes.keep(source)
    started = []

    def start():
        started.append(processes.start(str(len(started))))
        processes.load(started[-1], code)

    compare("Start", 15, plugin=start, python=lambda: subprocess.run([sys.executable, "-c", ""]))
    link.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
