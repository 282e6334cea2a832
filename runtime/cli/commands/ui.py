"""`folkmoot ui`."""

import os
import threading
import webbrowser
from typing import Any
from urllib.parse import quote

import click

from ...operations.admin.people import MakeSignInLink, WhoAmI
from ...operations.runs.status import ShowRun
from ..options import setting_options
from ..run_service import run_service
from ..terminal import Terminal, command, plain


@click.command()
@click.argument("run", required=False)
@click.option("--no-open", is_flag=True, help="Only print the link.")
@click.option("--port", type=click.IntRange(0, 65535), help="For a service that this starts.")
@setting_options
@command
def ui(terminal: Terminal, run: str | None, no_open: bool, port: int | None, **flags: Any) -> None:
    """Open the workbench in a browser, signed in. If no service runs, run one until Ctrl-C."""
    page = f"/runs/{terminal.call(ShowRun(run)).run}" if run else ""

    def open_page(service: str, token: str | None = None) -> None:
        path, _, code = terminal.call(MakeSignInLink()).path.partition("#")
        service = service.rstrip("/").replace("//0.0.0.0", "//127.0.0.1").replace("[::]", "[::1]")
        query = f"?next={quote(page)}" if page else ""
        link = f"{service}{path}{query}#{code}"
        lines = [f"Your token for the API, shown this once: {token}"] if token else []
        lines += ["This link signs one browser in, within five minutes:", link]
        terminal.result({"url": link, "token": token}, *map(plain, lines))
        if not (no_open or terminal.as_json):  # Some browsers return only when they are closed.
            opening = threading.Thread(target=webbrowser.open, args=(link,), daemon=True)
            opening.start()
            opening.join(0 if terminal.link.owner else 5)

    running_url = os.environ.get("FOLKMOOT_URL", "").strip() or terminal.call(WhoAmI()).service
    if running_url:
        if port is not None or any(flags.values()):
            terminal.say("The service is running already, and keeps its own port and settings.")
        open_page(running_url)
    else:
        terminal.say("Starting a service, which resumes no run unasked. Ctrl-C stops it.")
        run_service(terminal, None, port, flags, open_page, resumes=False)
