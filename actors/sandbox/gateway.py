"""The ports through which one command reaches its hosts, and the thread that serves them."""

import fcntl
import os
import select
import socket
import threading
from collections.abc import Generator
from contextlib import ExitStack, contextmanager

from ..network.hosts import Network
from .view import Ports

OWN_PROXY_PORT = 31_280  # In a sandbox that has its own loopback, where every port is free.
FIRST_FREE_PORT = 1024  # Listening below it takes root.
MAX_LISTENERS = 253  # As many as one message can carry.


@contextmanager
def opened(network: Network | None, own_loopback: bool) -> Generator[Ports]:
    """Yield the ports that lead to `network`, and serve them meanwhile."""
    if network is None or network.unfiltered:
        yield Ports(unfiltered=network is not None)
        return
    with ExitStack() as stack:
        if own_loopback:
            # The sandbox listens there, and sends its listeners out over this pair.
            source, theirs = socket.socketpair()
            with theirs:
                channel = fcntl.fcntl(theirs, fcntl.F_DUPFD_CLOEXEC, 10)
            stack.callback(os.close, channel)
            local = [port for port in network.local_ports if port >= FIRST_FREE_PORT]
            ports = Ports(proxy=OWN_PROXY_PORT, local=local, channel=channel)
        else:
            source = socket.create_server(("127.0.0.1", 0))
            ports = Ports(proxy=source.getsockname()[1], local=network.local_ports)
        stack.enter_context(source)
        stop, stopper = map(stack.enter_context, socket.socketpair())
        thread = threading.Thread(
            target=_serve, args=(source, ports, network, stop), name="folkmoot-proxy", daemon=True
        )
        thread.start()
        stack.callback(thread.join)
        stack.callback(stopper.send, b".")
        yield ports


def with_proxy(env: dict[str, str], network: Network | None, ports: Ports) -> dict[str, str]:
    """Return `env` with the variables that tell programs about the proxy."""
    if not (network and ports.proxy):
        return env
    url = f"http://127.0.0.1:{ports.proxy}"
    # Its own servers are reached directly, and so are the machine's, if they all can be.
    direct = "localhost,127.0.0.1,::1" if list(ports.local) == network.local_ports else ""
    proxy_variables = {"http_proxy": url, "https_proxy": url, "no_proxy": direct}
    java = [f"-D{scheme}.proxyHost=127.0.0.1" for scheme in ("http", "https")]
    java += [f"-D{scheme}.proxyPort={ports.proxy}" for scheme in ("http", "https")]
    return {
        **env,
        **proxy_variables,
        **{name.upper(): value for name, value in proxy_variables.items()},
        "NODE_USE_ENV_PROXY": "1",
        "YARN_HTTP_PROXY": url,  # From its version 2 on, Yarn reads no other variable.
        "YARN_HTTPS_PROXY": url,
        "JAVA_TOOL_OPTIONS": " ".join([*java, env.get("JAVA_TOOL_OPTIONS", "")]).strip(),
    }


def _serve(source: socket.socket, ports: Ports, network: Network, stop: socket.socket) -> None:
    """Serve the command's connections until `stop` is readable. `source` is the proxy's listener,
    or the channel on which the sandbox sends its listeners."""
    with ExitStack() as stack:
        stack.enter_context(source)  # If this thread fails, clients are refused and do not wait.
        listeners = {source: 0}
        if ports.channel is not None:
            if not _wait_readable([source], stop):
                return
            received = socket.recv_fds(source, 1, MAX_LISTENERS)[1]
            sockets = [stack.enter_context(socket.socket(fileno=number)) for number in received]
            bound = {listener: listener.getsockname()[1] for listener in sockets}
            listeners = {
                listener: port if port in ports.local else 0 for listener, port in bound.items()
            }
        if _wait_readable(list(listeners), stop):
            from ..network import proxy  # Slow to import, and many commands never connect.

            proxy.serve(listeners, network, stop)


def _wait_readable(sockets: list[socket.socket], stop: socket.socket) -> bool:
    """Wait, and return whether one of `sockets` became readable before `stop` did."""
    poll = select.poll()
    for watched in (*sockets, stop):
        poll.register(watched, select.POLLIN)
    return stop.fileno() not in dict(poll.poll())
