"""What masking secrets costs: python tests/bench/masking.py.

An owner's answers are not masked and a viewer's are, so it times the same request for both.
"""

import secrets
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.command import Folkmoot, clear_environment
from support.service import Service, bearer

ROUNDS = 15
WORDS = "Some words of a description. " * 70


def medians(service, path, tokens):
    """In milliseconds, for each token."""
    times = {token: [] for token in tokens}
    for _ in range(ROUNDS):
        for token in tokens:
            began = time.perf_counter()
            service.http.get(path, headers=bearer(token)).raise_for_status()
            times[token].append(1000 * (time.perf_counter() - began))
    return [statistics.median(found) for found in times.values()]


def measure(folder, count):
    values = [secrets.token_urlsafe(24) for _ in range(count)]
    env = "".join(f'TOKEN_{number} = "{value}"\n' for number, value in enumerate(values))
    with Folkmoot(folder, folder) as fm:
        del fm.env["FOLKMOOT_TESTS_ENV"]
        service = Service(fm, f"[service]\nrate = 100000\n[tests.env]\n{env}")
        viewer = service.api.post("/api/users", name="viewer")["token"]
        for project, ending in (("clean", ""), ("a-secret-in-each", values[0])):
            (path := folder / project).mkdir()
            service.api.post("/api/projects", id=project, path=str(path))
            tasks = f"/api/projects/{project}/tasks"
            for _ in range(1000):
                service.api.post(tasks, title="A task", description=WORDS + ending)
            shown = service.http.get(tasks, params={"limit": 1000}, headers=bearer(viewer))
            assert values[0] not in shown.text
            for limit in (100, 1000):
                plain, masked = medians(service, f"{tasks}?limit={limit}", (service.token, viewer))
                case = f"{count} secrets, {limit} tasks, {project}"
                print(f"{case}: {plain:.0f} ms for an owner, {masked:.0f} ms for a viewer")


if __name__ == "__main__":
    clear_environment()
    for count in (10, 1000):
        with tempfile.TemporaryDirectory() as name:
            measure(Path(name), count)
