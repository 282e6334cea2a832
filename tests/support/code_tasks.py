"""Code tasks whose roles are scripted: plugins play them, from the words of the requirement."""

from .board import Project
from .files import write
from .service import Service

START = "".join(f"{name} = 0\n\n\n\n\n" for name in "ABCDE")
# The requirement "Set B to A + 1, so 2" is the whole job.
ROLES = """import re
from folkmoot.actors import Agent

def job_of(text):
    return re.search(r"Set (\\w) to (.+), so (\\d+)", text).groups()

class Pm(Agent):
    def on_assignment(self, job):
        said = "Set %s to %s, so %s" % job_of(job.prompt)
        self.hand_in("submit_spec", kind="change", description=said, criteria=[said], contract=[])

class Tester(Agent):
    def on_assignment(self, job):
        name, formula, value = job_of(job.prompt)
        test = f"test_{name}_{value}"
        file = "test_v.py" if "test_v.py" not in self.files() else f"{test}.py"
        check = f"v.{name} == {value}" if formula[0].isalpha() else f"v.{name} >= {value}"
        self.write(file, f"import v\\n\\n\\ndef {test}():\\n    assert {check}\\n")
        self.hand_in("submit_tests", tests=[{"test": test, "criterion": 1}])

class Coder(Agent):
    def on_assignment(self, job):
        name, formula, _ = job_of(job.prompt)
        self.write("v.py", re.sub(f"(?m)^{name} = .*", f"{name} = {formula}", self.read("v.py")))
        self.hand_in("submit", summary="Set.")
"""


def service_with_roles(fm):
    roles = ("pm", "tester", "coder")
    cards = {f"{r}.toml": f'role = "{r}"\nplugin = "roles.py:{r.title()}"\n' for r in roles}
    write(fm.home, {"roles.py": ROLES, **cards})
    more = "[spec]\nalign = false\n[meetings]\nexplain = false\n[service]\nrate = 10000\n"
    return Service(fm, f"cards = {[*cards]}\n{more}")


def project(service, script=None, **fields):
    made = Project(service, script, **fields)
    write(made.folder, {"v.py": START})
    return made


def code(board, id, title, *after, **fields):
    return board.add(id, title=title, depends_on=after, **{"type": "code"} | fields)


def accept(board, id):
    run = board.until(id, "waiting_human")["run"]
    board.service.decide(run, "accept")
    return run


def merge(board, id, title, *after):
    """File a task, accept it, and return its run once the task is done."""
    code(board, id, title, *after)
    run = accept(board, id)
    board.until(id, "done")
    return run
