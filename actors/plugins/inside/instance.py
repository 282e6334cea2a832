"""A plugin's instance, whose calls on `self` go to its host."""

import functools
import inspect
import json
import os
import threading
import traceback
from collections.abc import Callable
from typing import Any

import msgspec

from ....storage.errors import Error, coded, explain
from ...kernel.envelope import Envelope, Refusal
from ..agent import Agent
from ..channel import Ask, Call, Crash, Done

Host = Callable[[Ask], Any]


def agent_class(loaded: object, source: str) -> type[Agent]:
    """Return what `source` names, or raise if it is no class that a host can run."""
    if not (isinstance(loaded, type) and issubclass(loaded, Agent)):
        raise Error(f"{source} is not a subclass of folkmoot.actors.Agent.")
    for name in (name for name in vars(Agent) if name.startswith("on_")):
        method = getattr(loaded, name)
        if inspect.iscoroutinefunction(method) or inspect.isgeneratorfunction(method):
            raise Error(f"{loaded.__name__}.{name} must be a plain function: no async, no yield.")
    return loaded


def failure(error: BaseException, value: object = None) -> Done:
    """Return the outcome of a request that raised, with an error of a class that the host knows."""
    if isinstance(error, Refusal):
        known = Refusal(error.message, error.hint)
        known.code = error.code
    elif isinstance(error, Error):
        known = coded(error.code, error.message, error.hint)
    else:
        known = Crash(explain(error))
    return Done(value, known, "".join(traceback.format_exception(error)))


class Instance:
    """Holds the `Agent`, and calls its methods."""

    def __init__(self, kind: type[Agent]) -> None:
        self._kind = kind
        self._agent: Agent | None = None
        self._turn = TurnProxy()

    def call(self, call: Call, host: Host) -> Done:
        """Call a method. The outcome's value is the agent's state afterwards."""
        turn = self._turn
        turn.begin(call, host)
        try:
            if call.method == "on_start":
                self._agent = self._kind()
                vars(self._agent)["_turn"] = turn
            try:
                getattr(self._agent, call.method)(*call.arguments)
            except Error as error:  # The host may carry on after one of these.
                return failure(error, json.dumps(turn.agent_state).encode())
            return Done(json.dumps(turn.agent_state).encode())
        except BaseException as error:
            return failure(error)
        finally:
            turn.end()


class TurnProxy:
    """Has the methods of the host's `PluginTurn`. Any of the plugin's threads may call them."""

    def __init__(self) -> None:
        self.address = ""
        self.now = 0.0
        self.agent_state: dict[str, Any] = {}
        self._host: Host | None = None
        self._lock = threading.Lock()

    def begin(self, call: Call, host: Host) -> None:
        self.address = call.address
        self.now = call.now
        self.agent_state = json.loads(call.state)
        self._host = host

    def end(self) -> None:
        with self._lock:
            self._host = None

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return functools.partial(self._ask, method)

    def _ask(self, method: str, *arguments: object, **keywords: object) -> Any:
        plain_keywords = {name: _plain(value) for name, value in keywords.items()}
        ask = Ask(method, tuple(map(_plain, arguments)), plain_keywords)
        with self._lock:
            if self._host is None:
                raise Error("An agent can act only during one of its turns.", "Set a timer.")
            return self._host(ask)


def _plain(argument: object) -> object:
    """Return an argument in built-in types, so that the host needs none of the plugin's classes."""
    if type(argument) is Envelope:
        return argument
    return msgspec.to_builtins(argument, enc_hook=_base_value)


def _base_value(value: object) -> object:
    if isinstance(value, os.PathLike):
        return value.__fspath__()  # pyright: ignore[reportUnknownVariableType]
    for base in (str, int, float):
        if isinstance(value, base):
            return base(value)
    raise TypeError(f"Encoding objects of type {type(value).__name__} is unsupported")
