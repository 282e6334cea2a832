"""The program of a plugin's process. Its arguments are two descriptors: the channel, and a pipe
for its stacks. All that it prints goes to the log."""

import faulthandler
import logging
import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from ..channel import DUMP_SIGNAL, Answer, Ask, Call, Channel, Done, Find, Load, Notify, Request
from . import importing
from .instance import Instance, agent_class, failure


class _Server:
    """Answers the service's requests."""

    _instance: Instance
    _hook: Callable[[object], object]

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def serve(self) -> None:
        while True:
            request = self._channel.receive()
            try:
                done = self._carry_out(request)
            except BaseException as error:
                done = failure(error)
            self._channel.send(done)

    def _carry_out(self, request: Request) -> Done:
        match request:
            case Call():
                return self._instance.call(request, self._ask)
            case Find(source):
                from .finding import find  # It is slow to import, and most starts need no search.

                return Done(find(source))
            case Load():
                self._load(request)
            case Notify(event):
                self._hook(event)
        return Done()

    def _load(self, load: Load) -> None:
        _start_logging(load.folder)
        loaded = importing.load(load.code, Path(load.folder))
        if load.is_hook:
            self._hook = cast(Callable[[object], object], loaded)
        else:
            self._instance = Instance(agent_class(loaded, load.code.source))

    def _ask(self, ask: Ask) -> Any:
        self._channel.send(ask)
        answer: Answer = self._channel.receive()
        if answer.error:
            raise answer.error
        return answer.value


def _start_logging(own_code: str) -> None:
    """Log the plugin's own news, and only the warnings of libraries, whose news may hold URLs."""
    handler = logging.StreamHandler()
    handler.addFilter(
        lambda record: record.levelno >= logging.WARNING or record.pathname.startswith(own_code)
    )
    logging.basicConfig(handlers=[handler], level=logging.INFO, format="%(levelname)s %(message)s")


def main() -> None:
    descriptor, stacks = map(int, sys.argv[1:])
    del sys.argv[1:]
    os.set_inheritable(descriptor, False)
    os.set_inheritable(stacks, False)
    faulthandler.enable(stacks)
    faulthandler.register(DUMP_SIGNAL, stacks, chain=True)
    channel = Channel(socket.socket(fileno=descriptor))
    # A fork of the plugin must not be able to answer in its place.
    os.register_at_fork(after_in_child=channel.socket.detach)
    with suppress(EOFError, ConnectionError):
        _Server(channel).serve()


if __name__ == "__main__":
    main()
