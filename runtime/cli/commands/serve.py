"""`folkmoot serve`."""

from typing import Any

import click

from ...service import logs
from ..options import setting_options
from ..run_service import run_service
from ..terminal import Terminal, command, plain


@click.command()
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=click.IntRange(0, 65535), help="0 takes a free one.  [default: 8083]")
@setting_options
@command
def serve(terminal: Terminal, host: str | None, port: int | None, **flags: Any) -> None:
    """Run the service until SIGTERM or Ctrl-C. It takes up every run that has work left."""

    def ready(url: str, token: str | None) -> None:
        lines = [f"Serving {terminal.link.home} at {url}", "To open its page: folkmoot ui"]
        if token:
            lines.append(f"Your token, shown this once: {token}")
        terminal.result({"url": url, "token": token}, *map(plain, lines))

    logs.to_standard_error()
    run_service(terminal, host, port, flags, ready)
