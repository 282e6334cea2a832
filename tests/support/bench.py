"""Using a tool with no runtime around it."""

from folkmoot.actors.cards import Card
from folkmoot.actors.kernel.effects import Job
from folkmoot.actors.kernel.records import Registration
from folkmoot.actors.sandbox.workspace import SandboxWorkspace
from folkmoot.actors.settings.run import RunSettings, Sandbox
from folkmoot.actors.tools.base import ToolContext, parse
from folkmoot.actors.tools.toolbox import TOOLS, use
from folkmoot.storage.files.scan import scan


def new_job():
    return Job(Registration("coder", "agent", Card("coder")))


def use_tool(store, folder, name, arguments, kind="auto"):
    setup = RunSettings(
        repo=str(folder), sandbox=Sandbox(kind=kind) if kind else Sandbox(enabled=False)
    )
    (home := folder.parent / "home").mkdir(exist_ok=True)
    site = SandboxWorkspace(setup, folder, home)
    bench = ToolContext(store, site, new_job(), lambda: scan(store, folder).tree, 24_000)
    return use(parse(TOOLS[name], arguments), bench)
