"""The entry point. A command's module is imported only when it is used."""

import gc
import importlib
import json
import os
import sys
from typing import Any

import click

# Each command's module in `commands/`, and its line in the help.
COMMANDS = {
    "demo": ("demo", "Watch a whole run on a bundled example. Needs no key."),
    "init": ("init", "Try a repository's tests, and write its folkmoot.toml."),
    "run": ("run", "Have agents specify, build and test a change, for you to decide on."),
    "verify": ("verify", "Judge a change that exists already, whoever wrote it."),
    "resume": ("run", "Carry on with a run that was paused or interrupted."),
    "pause": ("run", "Stop a run's spending."),
    "steer": ("run", "Correct the working agents before their next model call."),
    "status": ("status", "List the runs, or show one."),
    "report": ("report", "Show a run's verdict again, or write it as Markdown, JUnit or SARIF."),
    "reproduce": ("reproduce", "Run again what failed in a verification."),
    "spec": ("spec", "Show a run's spec and its versions."),
    "tree": ("tree", "Draw a run's snapshot tree."),
    "work": ("work", "Show what an agent has changed so far."),
    "log": ("log", "Show a run's audit trail."),
    "meeting": ("meeting", "Review a run's results, and accept them or send them back."),
    "approvals": ("approvals", "Answer permission requests, and manage grants."),
    "search": ("search", "Search earlier specs, meetings and decisions."),
    "apply": ("apply", "Merge a run's or a project's accepted work into your directory."),
    "project": ("project", "Manage the board's projects."),
    "task": ("task", "File tasks on the board, follow them, and decide on them."),
    "goal": ("goal", "Give a rough goal to the commander, an agent that plans it as tasks."),
    "lesson": ("lesson", "Read, edit and retire the lessons drawn from earlier tasks."),
    "skill": ("skill", "List, add and retire the skills that agents can load."),
    "mail": ("mail", "Hold a private thread with a person or a worker on the board."),
    "snapshot": ("snapshot", "Take, compare and check out snapshots of any directory."),
    "tool": ("tool", "Use an agent's tool yourself."),
    "serve": ("serve", "Run the service: HTTP API, plugins, hooks and metrics."),
    "ui": ("ui", "Open the workbench in a browser, signed in."),
    "mcp": ("mcp", "Serve MCP on standard input and output, for an editor's agent."),
    "stop-hook": ("stop_hook", "Send a coding agent back to work while its change is refuted."),
    "agent": ("agent", "List, attach and detach agents, and swap their cards."),
    "send": ("messages", "Send a plain message to an agent, a person or a group."),
    "inbox": ("messages", "Read the messages and notices that were sent to you."),
    "user": ("user", "Manage people and their tokens."),
    "trust": ("trust", "Approve a repository's folkmoot.toml."),
    "eval": ("eval", "Measure Folkmoot on graded tasks, or on a repository's history."),
    "doctor": ("doctor", "Check that this machine can carry out a run."),
    "check": ("upkeep", "Verify the store, and name what is damaged."),
    "gc": ("upkeep", "Delete stored data that nothing uses, and compact the store."),
    "backup": ("upkeep", "Copy the data directory into a new folder, even while it is served."),
    "restore": ("upkeep", "Make a new data directory from a backup."),
}


class Commands(click.Group):
    """The top-level group, which lists its commands without importing them."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # The C locale names no encoding, so arguments, paths and output are taken as UTF-8.
        if sys.getfilesystemencoding() == "ascii":
            os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
        return super().__call__(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module_name, _ = COMMANDS[cmd_name]
        gc.disable()  # What is imported stays, so looking for garbage in it is wasted time.
        module = importlib.import_module(f".commands.{module_name}", __package__)
        gc.freeze()
        gc.enable()
        return getattr(module, cmd_name.replace("-", "_"))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args[:1] == ["--json"] and len(args) > 1:  # People also put it before the command.
            end = args.index("--") if "--" in args else len(args)
            args = [*args[1:end], "--json", *args[end:]]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        as_json = "--json" in ctx.args
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            if as_json:
                problem = {
                    "error": "usage",
                    "detail": error.format_message(),
                    "hint": "See --help.",
                }
                click.echo(json.dumps(problem, indent=2))
            raise

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, line) for name, (_, line) in COMMANDS.items()])


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="folkmoot")
def main() -> None:
    """Coding agents that work blind to each other's tests, with you in charge."""
