"""Exchanging lines of JSON with a running program, in bounded memory."""

import os
from typing import Any

import anyio
import msgspec

from ...storage.text import headline
from .process import Running

MAX_LINE = 32 << 20
MAX_STRAY = 200  # Lines that are no JSON-RPC, such as a banner.


class Lines:
    """A JSON-RPC transport over a program's input and output."""

    def __init__(self, running: Running) -> None:
        self._input = running.input.fileno()
        self._output = running.output.fileno()
        os.set_blocking(self._input, False)
        self._buffer = bytearray()
        self._searched = 0  # How much of the buffer is known to hold no end of a line.
        self._sending = anyio.Lock()
        self.stray: list[str] = []  # What the program wrote that was no JSON-RPC.

    async def send(self, message: dict[str, Any]) -> None:
        data = memoryview(msgspec.json.encode(message) + b"\n")
        async with self._sending:
            while data:
                await anyio.wait_writable(self._input)
                data = data[os.write(self._input, data) :]

    async def receive(self) -> dict[str, Any] | None:
        """Return the next JSON-RPC message, or None at the end."""
        while len(self.stray) <= MAX_STRAY and (line := await self._line()) is not None:
            try:
                message = msgspec.json.decode(line, type=dict[str, Any])
                if "jsonrpc" in message:
                    return message
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                pass
            self.stray.append(headline(line[:1000].decode(errors="replace"), 200))
        return None

    async def close(self) -> None:
        """Do nothing: whoever started the program closes its pipes."""

    async def _line(self) -> bytes | None:
        while (end := self._buffer.find(b"\n", self._searched)) < 0:
            self._searched = len(self._buffer)
            if self._searched > MAX_LINE:
                self.stray.append(f"a line of more than {MAX_LINE >> 20} MiB")
                return None
            await anyio.wait_readable(self._output)
            if not (data := os.read(self._output, 1 << 16)):
                return None
            self._buffer += data
        line = bytes(self._buffer[:end])
        self._searched = 0
        del self._buffer[: end + 1]
        return line
