"""Under Landlock, lets a command reach its own servers and a few named ports, and nothing else.

Landlock can only allow a port on every host. So seccomp hands the command's socket calls to
`confine`'s supervisor, which runs this. It makes each TCP socket itself, tied to the loopback
device, and it connects that socket itself, so the command cannot change an address once it has been
checked. A UDP socket can be made and bound, without which Gradle does not start, but it neither
sends nor receives. This module imports nothing of Folkmoot's.
See seccomp_unotify(2).
"""

import _thread
import ctypes
import errno
import fcntl
import os
import socket
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress

_RECEIVE = 0xC0502100
_SEND = 0xC0182101
_IS_VALID = 0x40082102
_ADD_DESCRIPTOR = 0x40182103
_CONTINUE = 1  # The kernel carries the call out after all.
_AND_ANSWER = 2  # The descriptor that is added is the call's result.
_KIND = 0xF  # Of a socket, without its flags.
_ATTACH_FILTER = 26
_LOCK_FILTER = 44
_DROP_ALL = struct.pack("HBBI", 0x06, 0, 0, 0)  # In classic BPF: keep no byte of a packet.
_NOTIFICATION = struct.Struct("=QIIiIQ6Q")

MAX_UNUSED = 256  # Sockets that are neither bound nor connected yet. The oldest is forgotten.
_LISTENING = "0A"
_LOCALHOST = ("127.0.0.1", "::1", "0.0.0.0", "::")


class Loopback:
    """Answers the socket calls that seccomp sends on `notices`."""

    def __init__(
        self, notices: int, calls: Mapping[int, str], ports: list[int], unix: bool
    ) -> None:
        """If `unix` is set, the command has Unix sockets, and Landlock denies it TCP."""
        self._notices = notices
        self._calls = calls
        self._ports = ports
        self._unix = unix
        # Each by its inode. A copy that outlived the command's own would keep a port in use.
        self._unused: dict[int, socket.socket] = {}
        self._made: set[int] = set()
        self._connected: set[int] = set()
        self._mute: set[int] = set()

    def answer_one(self) -> None:
        notice = bytearray(_NOTIFICATION.size)
        try:
            fcntl.ioctl(self._notices, _RECEIVE, notice)
        except OSError:  # The caller was killed.
            return
        id, pid, _, number, _, _, *arguments = _NOTIFICATION.unpack(notice)
        try:
            if self._calls[number] == "socket":
                self._make_socket(id, family=arguments[0] & 0xFFFF, flags=arguments[1])
            elif self._calls[number] == "connect":
                self._connect(id, pid, arguments[0], address=arguments[1], size=arguments[2])
            else:  # It binds or listens, which the loopback device confines.
                if copy := self._unused.pop(_inode(pid, arguments[0]), None):
                    copy.close()
                self._answer(id, flags=_CONTINUE)
        except OSError as error:
            self._answer(id, error.errno or errno.EACCES)
        except (ValueError, OverflowError, struct.error):
            self._answer(id, errno.EINVAL)

    def _answer(self, id: int, error: int = 0, flags: int = 0) -> None:
        with suppress(OSError):
            fcntl.ioctl(self._notices, _SEND, struct.pack("=QqiI", id, 0, -error, flags))

    def _make_socket(self, id: int, family: int, flags: int) -> None:
        if flags & _KIND == socket.SOCK_DGRAM:
            _require_that_shutdown_mutes()
            with _mute_udp_socket(family) as udp:
                self._mute.add(os.fstat(udp.fileno()).st_ino)
                self._hand_over(id, udp, flags)
            return
        tcp = _loopback_socket(family, socket.SOCK_STREAM)
        inode = os.fstat(tcp.fileno()).st_ino
        self._made.add(inode)
        self._unused[inode] = tcp
        if len(self._unused) > MAX_UNUSED:
            self._unused.pop(next(iter(self._unused))).close()
        self._hand_over(id, tcp, flags)

    def _hand_over(self, id: int, made: socket.socket, flags: int) -> None:
        os.set_blocking(made.fileno(), not flags & socket.SOCK_NONBLOCK)
        addition = struct.pack("=QIIII", id, _AND_ANSWER, made.fileno(), 0, flags & os.O_CLOEXEC)
        fcntl.ioctl(self._notices, _ADD_DESCRIPTOR, addition)

    def _connect(self, id: int, pid: int, descriptor: int, address: int, size: int) -> None:
        inode = _inode(pid, descriptor)
        if inode in self._connected:
            self._answer(id, errno.EISCONN)
        elif inode in self._unused:
            host, port = _read_address(pid, address, size)
            fcntl.ioctl(self._notices, _IS_VALID, struct.pack("=Q", id))  # So `pid` was the caller.
            self._require_allowed(host.removeprefix("::ffff:"), port)
            # A server whose queue is full keeps its client waiting.
            _thread.start_new_thread(
                self._finish_connecting, (id, inode, self._unused.pop(inode), host, port)
            )
        elif self._unix and inode not in self._mute:
            self._answer(id, flags=_CONTINUE)
        else:
            self._answer(id, errno.EACCES)

    def _require_allowed(self, host: str, port: int) -> None:
        if host in _LOCALHOST and port in self._ports:
            return
        if host not in _LOCALHOST and not host.startswith("127."):
            raise OSError(errno.ENETUNREACH, "")
        servers = set(_listening_on(port))
        if not servers or not servers <= self._made:
            raise OSError(errno.ECONNREFUSED, "")

    def _finish_connecting(
        self, id: int, inode: int, client: socket.socket, host: str, port: int
    ) -> None:
        try:
            with client:
                error = client.connect_ex((host, port))
        except OSError:  # The address is of another family than the socket.
            error = errno.EAFNOSUPPORT
        if error in (0, errno.EINPROGRESS):
            self._connected.add(inode)
        self._answer(id, error)


def _loopback_socket(family: int, kind: int) -> socket.socket:
    made = socket.socket(family, kind)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")  # Undoing it takes root.
    return made


def _mute_udp_socket(family: int) -> socket.socket:
    """Return a UDP socket that can neither send nor receive. Neither can be undone."""
    udp = _loopback_socket(family, socket.SOCK_DGRAM)
    code = ctypes.create_string_buffer(_DROP_ALL)
    udp.setsockopt(socket.SOL_SOCKET, _ATTACH_FILTER, struct.pack("HP", 1, ctypes.addressof(code)))
    udp.setsockopt(socket.SOL_SOCKET, _LOCK_FILTER, 1)
    with suppress(OSError):  # Linux says that it is not connected, and shuts it all the same.
        udp.shutdown(socket.SHUT_WR)
    return udp


def _require_that_shutdown_mutes() -> None:
    """Raise unless this kernel keeps such a socket from sending, even to itself."""
    with _mute_udp_socket(socket.AF_INET) as probe, suppress(BrokenPipeError):
        probe.bind(("127.0.0.1", 0))
        probe.sendto(b"", probe.getsockname())
        raise OSError(errno.ENETUNREACH, "")


def _inode(pid: int, descriptor: int) -> int:
    """Return the inode of a process's socket, or 0 for what is not a socket."""
    with suppress(OSError, ValueError):
        name = os.readlink(f"/proc/{pid}/fd/{descriptor & 0xFFFFFFFF}")
        return int(name.removeprefix("socket:[").removesuffix("]"))
    return 0


def _read_address(pid: int, address: int, size: int) -> tuple[str, int]:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        data = os.pread(memory.fileno(), min(size & 0xFFFFFFFF, 28), address)
    (family,) = struct.unpack_from("=H", data)
    (port,) = struct.unpack_from("!H", data, 2)
    return socket.inet_ntop(family, data[4:8] if family == socket.AF_INET else data[8:24]), port


def _listening_on(port: int) -> Iterator[int]:
    """Yield the inodes of the machine's servers at `port`. The kernel lists servers first."""
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(FileNotFoundError), open(table, "rb", buffering=512) as rows:
            rows.readline()
            for row in rows:
                fields = row.decode().split()
                if fields[3] != _LISTENING:
                    break
                if int(fields[1].rpartition(":")[2], 16) == port:
                    yield int(fields[9])
