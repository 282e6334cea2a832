"""The HTTP proxy that is a command's only way out. It is tiny-proxy's, with a rule for hosts.

That library speaks CONNECT and relays the bytes. A plain http:// request is read with h11, and then
relayed in the same way.
"""
# pyright: reportMissingTypeStubs=false

import base64
import socket
import urllib.request
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from http import HTTPStatus
from urllib.parse import SplitResult, unquote, urlsplit

import anyio
import anyio.abc
import anyio.to_thread
import h11
from tiny_proxy import HttpProxy, ProxyError, SocketStream, create_tunnel

from ...storage.errors import Error
from . import hosts
from .hosts import Network

MAX_CONNECTIONS = 256  # At once, for one command. More wait for their turn.
MAX_HEAD = 1 << 16
CONNECT_TIMEOUT = 30
_END_OF_HEAD = b"\r\n\r\n"
_BROKEN = (
    *(OSError, ValueError, AttributeError, ProxyError, h11.ProtocolError),
    *(anyio.EndOfStream, anyio.IncompleteRead, anyio.DelimiterNotFound),
    *(anyio.BrokenResourceError, anyio.ClosedResourceError),
)


class _Refused(Exception):
    pass


def serve(listeners: Mapping[socket.socket, int], network: Network, stop: socket.socket) -> None:
    """Serve until `stop` is readable. Each listener leads to a port of this machine, or, if its
    port is 0, to the proxy."""

    async def run() -> None:
        server = _Server(network)
        async with anyio.create_task_group() as group:
            for listener, port in listeners.items():
                group.start_soon(server.accept, listener, port, group)
            await anyio.wait_readable(stop)
            group.cancel_scope.cancel()

    anyio.run(run)


class _Server:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._answers: dict[str, bool] = {}
        self._asking = anyio.Lock()
        self._free_connections = anyio.Semaphore(MAX_CONNECTIONS)

    async def accept(self, listener: socket.socket, port: int, group: anyio.abc.TaskGroup) -> None:
        listener.setblocking(False)
        while True:
            await self._free_connections.acquire()
            await anyio.wait_readable(listener)
            try:
                group.start_soon(self._handle, listener.accept()[0], port)
            except OSError:  # The client has gone, or there is no descriptor to spare.
                self._free_connections.release()
                await anyio.sleep(0.1)

    async def _handle(self, connection: socket.socket, port: int) -> None:
        async with AsyncExitStack() as stack:
            stack.callback(self._free_connections.release)
            stack.enter_context(connection)
            try:
                await self._relay(connection, port, stack)
            except* _BROKEN:
                pass  # Either end may hang up, or send what is not HTTP.

    async def _relay(self, connection: socket.socket, port: int, stack: AsyncExitStack) -> None:
        start = b""
        if not port:
            await anyio.wait_readable(connection)
            start = connection.recv(8, socket.MSG_PEEK)
        client = SocketStream(await anyio.abc.SocketStream.from_socket(connection))
        stack.push_async_callback(client.aclose)
        if port:
            remote = await _connect(["127.0.0.1", "::1"], port, stack)
            await create_tunnel(client, remote)
            return
        try:
            if b"CONNECT ".startswith(start):
                remote = await self._tunnel(client, stack)
            else:
                remote = await self._forward_request(client, stack)
        except _Refused as refusal:
            await _fail(client, HTTPStatus.FORBIDDEN, f"The sandbox has no grant for {refusal}.")
        except OSError as error:
            await _fail(client, HTTPStatus.BAD_GATEWAY, f"The proxy cannot connect: {error}.")
        else:
            await create_tunnel(client, remote)

    async def _tunnel(self, client: SocketStream, stack: AsyncExitStack) -> SocketStream:
        """Answer a CONNECT, and return the stream to relay to."""
        proxy = HttpProxy(client)
        name, port = await proxy.negotiate()
        upstream = _upstream("https", name, port)
        addresses = await self._admit(name, port, upstream)
        if not upstream:
            remote = await _connect(addresses, port, stack)
            await proxy.respond(HTTPStatus.OK.value, "Connection established")
            return remote
        target = f"{name}:{port}"
        headers = [(b"Host", target.encode()), *_credentials(upstream)]
        remote = await _connect([upstream.hostname or ""], upstream.port or 80, stack)
        await _send(remote, h11.Request(method="CONNECT", target=target, headers=headers))
        return remote  # Its answer is the client's.

    async def _forward_request(self, client: SocketStream, stack: AsyncExitStack) -> SocketStream:
        """Pass on one plain request. A connection gets no more: the next may be for another
        host."""
        reader = h11.Connection(h11.SERVER, MAX_HEAD)
        reader.receive_data(await client.receive_until(_END_OF_HEAD, MAX_HEAD) + _END_OF_HEAD)
        request = reader.next_event()
        assert isinstance(request, h11.Request)
        url = urlsplit(request.target.decode())
        if url.scheme != "http" or not url.hostname:
            raise ProxyError("It is not a request for a proxy.")
        port = url.port or 80
        upstream = _upstream("http", url.hostname, port)
        addresses = await self._admit(url.hostname, port, upstream)
        dropped = (b"host", b"connection", b"proxy-connection", b"proxy-authorization")
        authority = url.netloc.rpartition("@")[2]
        headers = [(b"Host", authority.encode()), (b"Connection", b"close")]
        headers += [pair for pair in request.headers.raw_items() if pair[0].lower() not in dropped]
        target = url._replace(scheme="", netloc="", path=url.path or "/").geturl()
        if upstream:
            target = f"http://{authority}{target}"
            headers += _credentials(upstream)
            remote = await _connect([upstream.hostname or ""], upstream.port or 80, stack)
        else:
            remote = await _connect(addresses, port, stack)
        await _send(remote, h11.Request(method=request.method, target=target, headers=headers))
        return remote

    async def _admit(self, name: str, port: int, upstream: SplitResult | None) -> list[str]:
        """Return the addresses that may be reached. A second look-up could give others."""
        network = self._network
        try:
            host = hosts.parse(f"[{name}]:{port}" if ":" in name else f"{name}:{port}")
        except Error as error:
            raise ProxyError(error.message) from error
        if "*" in host or not 0 < port < 1 << 16 or not set(name).isdisjoint("/@?#\\"):
            raise ProxyError("It names no one host.")
        if not network.allows_name(name, port):
            await self._require_approval(host)
        try:
            records = await anyio.getaddrinfo(name, port, type=socket.SOCK_STREAM)
        except socket.gaierror:
            if upstream:  # Behind a proxy, often only that can look a name up.
                return []
            raise
        addresses = list(dict.fromkeys(str(entry[4][0]) for entry in records))
        if allowed := [a for a in addresses if network.allows_address(name, port, a)]:
            return allowed
        private = hosts.written(addresses[0], port)
        await self._require_approval(private)
        return [address for address in addresses if hosts.written(address, port) == private]

    async def _require_approval(self, host: str) -> None:
        """Raise `_Refused` unless `host` is allowed. Each is asked about once, one at a time."""
        if host not in self._answers:
            async with self._asking:
                if host not in self._answers and len(self._answers) < hosts.MAX_HOSTS:
                    self._answers[host] = await anyio.to_thread.run_sync(
                        self._network.ask, host, abandon_on_cancel=True
                    )
        if not self._answers.get(host):
            raise _Refused(host)


async def _connect(addresses: list[str], port: int, stack: AsyncExitStack) -> SocketStream:
    failure = OSError("it has no address")
    for address in addresses:
        try:
            with anyio.fail_after(CONNECT_TIMEOUT / len(addresses)):
                remote = SocketStream(await anyio.connect_tcp(address, port))
        except OSError as error:
            failure = error
        else:
            stack.push_async_callback(remote.aclose)
            return remote
    raise failure


def _upstream(scheme: str, name: str, port: int) -> SplitResult | None:
    """Return the proxy that the user's own variables name for this host, if any."""
    url = urllib.request.getproxies().get(scheme)
    is_local = hosts.written(name, None) == hosts.LOCAL
    if not url or is_local or urllib.request.proxy_bypass(f"{name}:{port}"):
        return None
    proxy = urlsplit(url if "://" in url else f"http://{url}")
    if proxy.scheme != "http":
        raise OSError(f"{scheme}_proxy must name an http:// proxy")
    return proxy


def _credentials(upstream: SplitResult) -> list[tuple[bytes, bytes]]:
    if not upstream.username:
        return []
    pair = f"{unquote(upstream.username)}:{unquote(upstream.password or '')}"
    return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(pair.encode()))]


async def _send(remote: SocketStream, request: h11.Request) -> None:
    await remote.send(h11.Connection(h11.CLIENT).send(request))


async def _fail(client: SocketStream, status: HTTPStatus, text: str) -> None:
    body = f"{text}\n".encode()
    headers = [("Content-Length", str(len(body))), ("Connection", "close")]
    response = h11.Response(status_code=status.value, reason=status.phrase, headers=headers)
    with suppress(*_BROKEN):
        await client.send(h11.Connection(h11.SERVER).send(response) + body)
