"""Runs one program under Landlock, and ends all that it started. Its first argument is a `Plan`.

It has a Python of its own for each command, so it imports little, and nothing of Folkmoot's but
`loopback`, which is beside it on the import path.
"""

import ctypes
import errno
import json
import os
import select
import signal
import socket
import stat
import struct
import sys
from contextlib import suppress

FAILED = 125  # The exit code when it could not confine the program, which then did not run.

# Landlock's rights over files, each a bit, and how many there are in each version of it.
EXECUTE = 1 << 0
WRITE_FILE = 1 << 1
READ_FILE = 1 << 2
READ_DIR = 1 << 3
REMOVE_FILE = 1 << 5
MAKE_CHAR = 1 << 6
MAKE_REG = 1 << 8
MAKE_BLOCK = 1 << 11
TRUNCATE = 1 << 14
IOCTL = 1 << 15
CONNECT = 1 << 16
_RIGHTS = {3: 15, 5: 16, 9: 17}
TCP = 4  # The version that covers TCP.
SCOPES = 6  # The version that covers signals.
SOCKETS = 9  # The version that covers sockets that have a path.
OLDEST = min(_RIGHTS)

READ = EXECUTE | READ_FILE | READ_DIR | CONNECT  # A socket that is shown can be used.
WRITE = ~(MAKE_CHAR | MAKE_BLOCK)
UNLISTED = READ_FILE | WRITE_FILE | MAKE_REG | REMOVE_FILE | TRUNCATE
_OF_A_FILE = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL | CONNECT

# For seccomp: each processor's mark, and its numbers for the calls.
MACHINES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_CALLS = {
    "x86_64": {
        "socket": 41,
        "socketpair": 53,
        "connect": 42,
        "bind": 49,
        "listen": 50,
        "sendto": 44,
        "sendmsg": 46,
        "sendmmsg": 307,
        "prctl": 157,
        "seccomp": 317,
    },
    "aarch64": {
        "socket": 198,
        "socketpair": 199,
        "connect": 203,
        "bind": 200,
        "listen": 201,
        "sendto": 206,
        "sendmsg": 211,
        "sendmmsg": 269,
        "prctl": 167,
        "seccomp": 277,
    },
}
# These calls have the same number on each.
_IO_URING_SETUP = 425
_PIDFD_OPEN = 434
_CREATE = 444
_ADD_RULE = 445
_RESTRICT = 446

# Options of prctl.
_SET_DUMPABLE = 4
_SET_SUBREAPER = 36
_NO_NEW_PRIVS = 38

_CONNECT_TCP = 2
_SET_FILTER = 1
_NEW_LISTENER = 8
_WITH_NOTICES = _NEW_LISTENER | 32  # Once a notice is read, only a fatal signal ends the wait.
_FAST_OPEN = 0x20000000  # Some builds of Python lack socket.MSG_FASTOPEN.
_ALLOW = 0x7FFF0000
_NOTIFY = 0x7FC00000
_FAIL = 0x50000

# The instructions of a filter, in classic BPF.
_LOAD = 0x20
_AND = 0x54
_RETURN = 0x06
_EQUALS = 0x15
_AT_LEAST = 0x35
_ANY_BIT = 0x45

# The version to use, the ports of loopback that are open (None for the whole network), and grants.
Plan = tuple[int, list[int] | None, list[tuple[str, int]]]
_libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, *arguments: int | bytes) -> int:
    result: int = _libc[name](*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def version() -> int:
    """Return the kernel's version of Landlock. Raises OSError if it has none."""
    return _call("syscall", _CREATE, 0, 0, 1)


def _restrict_files(plan: Plan) -> None:
    abi, ports, grants = plan
    handled = (1 << max(count for since, count in _RIGHTS.items() if since <= abi)) - 1
    connections = _CONNECT_TCP if abi >= TCP and ports is not None else 0
    attributes = struct.pack("QQQ", handled, connections, 0b11 if abi >= SCOPES else 0)
    ruleset = _call("syscall", _CREATE, attributes, len(attributes), 0)
    for path, rights in grants:
        with suppress(FileNotFoundError, PermissionError):
            descriptor = os.open(path, os.O_PATH)
            rights &= (
                handled if stat.S_ISDIR(os.fstat(descriptor).st_mode) else handled & _OF_A_FILE
            )
            _call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
    _call("syscall", _RESTRICT, ruleset, 0)


def _step(code: int, value: int, if_so: int = 0, if_not: int = 0) -> list[bytes]:
    return [struct.pack("HBBI", code, if_so, if_not, value)]


def _load(offset: int) -> list[bytes]:
    return _step(_LOAD, offset)


def _argument(index: int) -> list[bytes]:
    return _load(16 + 8 * index)


def _return(verdict: int) -> list[bytes]:
    return _step(_RETURN, verdict)


def _when(value: int, steps: list[bytes], test: int = _EQUALS) -> list[bytes]:
    """Run `steps` if what was loaded passes `test` against `value`, and otherwise skip them."""
    return _step(test, value, 0, len(steps)) + steps


def _socket_filter(abi: int, unfiltered: bool) -> list[bytes]:
    """Return the seccomp filter for socket calls.

    Landlock's own rules for the network leave out UDP, and in old versions, Unix sockets.
    """
    calls = _CALLS[os.uname().machine]
    kind = _argument(1) + _step(_AND, 0xF)  # Without its flags.
    unix = _return(_ALLOW if abi >= SOCKETS else _FAIL | errno.EACCES)
    unreachable = _return(_FAIL | errno.ENETUNREACH)
    if_tcp = _argument(2) + _when(0, _return(_NOTIFY)) + _when(socket.IPPROTO_TCP, _return(_NOTIFY))
    by_kind = kind + _when(socket.SOCK_DGRAM, _return(_NOTIFY)) + _when(socket.SOCK_STREAM, if_tcp)
    internet = _return(_ALLOW) if unfiltered else by_kind + unreachable
    by_family = (
        _argument(0) + _when(socket.AF_UNIX, unix) + _when(socket.AF_NETLINK, _return(_ALLOW))
    )
    by_family += _when(socket.AF_INET, internet) + _when(socket.AF_INET6, internet)

    steps = (
        _load(4) + _step(_EQUALS, MACHINES[os.uname().machine], 1) + _return(_FAIL | errno.ENOSYS)
    )
    steps += _load(0)  # The call's number. At 4 is the processor's mark.
    # From this number on come the same calls again, for another ABI.
    steps += _when(0x40000000, _return(_FAIL | errno.ENOSYS), _AT_LEAST)
    steps += _when(_IO_URING_SETUP, _return(_FAIL | errno.ENOSYS))
    steps += _when(calls["socket"], by_family + _return(_FAIL | errno.EACCES))
    # A pair of another kind can name a peer.
    steps += _when(calls["socketpair"], kind + _when(socket.SOCK_STREAM, _return(_ALLOW)) + unix)
    if unfiltered:
        return steps + _return(_ALLOW)
    for name in ("connect", "bind", "listen"):
        steps += _when(calls[name], _return(_NOTIFY))
    # With this flag, sending connects.
    fast_open = _when(_FAST_OPEN, _return(_FAIL | errno.EOPNOTSUPP), _ANY_BIT) + _return(_ALLOW)
    for name, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
        steps += _when(calls[name], _argument(flags) + fast_open)
    # Were the supervisor gone, a command could otherwise take its place and answer itself.
    listener = _when(_NEW_LISTENER, _return(_FAIL | errno.EBUSY), _ANY_BIT) + _return(_ALLOW)
    steps += _when(calls["seccomp"], _argument(1) + listener)
    # This would hide its addresses from the supervisor, so it succeeds and does nothing.
    dumpable = _argument(0) + _when(_SET_DUMPABLE, _return(_FAIL | 0)) + _return(_ALLOW)
    return steps + _when(calls["prctl"], dumpable) + _return(_ALLOW)


def _restrict_sockets(plan: Plan, supervisor: socket.socket) -> None:
    abi, ports, _ = plan
    steps = _socket_filter(abi, unfiltered=ports is None)
    code = ctypes.create_string_buffer(b"".join(steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    seccomp = _CALLS[os.uname().machine]["seccomp"]
    try:
        notices = _call("syscall", seccomp, _SET_FILTER, _WITH_NOTICES, program)
    except OSError:  # An outer sandbox takes the notices. Calls that need an answer then fail.
        _call("syscall", seccomp, _SET_FILTER, 0, program)
    else:
        passed = socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", notices)
        supervisor.sendmsg([b"."], [passed])


def _confine_and_exec(plan: Plan, argv: list[str], supervisor: socket.socket) -> None:
    try:
        _call("prctl", _NO_NEW_PRIVS, 1, 0, 0, 0)
        _restrict_files(plan)
        _call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))
        _restrict_sockets(plan, supervisor)
        os.setpgid(0, 0)
        for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # By Python, and so by what it starts.
            signal.signal(ignored, signal.SIG_DFL)
        os.execvp(argv[0], argv)
    except OSError as error:
        print(f"landlock: {argv[0]}: {error.strerror}", file=sys.stderr, flush=True)
    finally:
        os._exit(FAILED)


def _children() -> list[int]:
    pids: list[int] = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                pids.append(int(name))
    return pids


def _exit_as(status: int) -> None:
    code = os.waitstatus_to_exitcode(status)
    os._exit(code if code >= 0 else 128 - code)


def _answer_until(ends: list[int], plan: Plan, notices: list[int]) -> None:
    """Answer the command's socket calls until one of `ends` is readable."""
    abi, ports, _ = plan
    poll = select.poll()
    for descriptor in (*ends, *notices):
        poll.register(descriptor, select.POLLIN)
    network = None
    while True:
        ready = dict(poll.poll())
        if not ready.keys().isdisjoint(ends):
            return
        if not ready[notices[0]] & select.POLLIN:  # The last of its processes is ending.
            poll.unregister(notices[0])
            continue
        if not network:
            calls = {number: name for name, number in _CALLS[os.uname().machine].items()}
            network = __import__("loopback").Loopback(notices[0], calls, ports, abi >= SOCKETS)
        network.answer_one()


def _supervise(plan: Plan, argv: list[str], lifeline: int) -> None:
    """Run the command as a child, and answer its socket calls until it or the lifeline ends.

    This process is outside the group that the runtime kills. Orphans become its children, wherever
    they hid.
    """
    os.setsid()
    _call("prctl", _SET_SUBREAPER, 1, 0, 0, 0)
    ours, theirs = socket.socketpair()
    if not (child := os.fork()):
        _confine_and_exec(plan, argv, theirs)
    theirs.close()
    ended = _call("syscall", _PIDFD_OPEN, child, 0)  # Some builds of Python lack os.pidfd_open.
    try:
        _answer_until([lifeline, ended], plan, notices=socket.recv_fds(ours, 1, 1)[1])
    finally:
        _end_all(child)


def _end_all(child: int) -> None:
    """Kill the command and every orphan, and exit with the command's status."""
    for kill in (os.killpg, os.kill):
        with suppress(ProcessLookupError):
            kill(child, signal.SIGKILL)
    status = os.waitpid(child, 0)[1]
    with suppress(ChildProcessError):
        while True:
            reaped, _ = os.waitpid(-1, os.WNOHANG)
            if reaped:
                continue
            for orphan in _children():
                os.kill(orphan, signal.SIGKILL)
                os.waitpid(orphan, 0)
    _exit_as(status)


def main(plan: str, *argv: str) -> None:
    lifeline, held = os.pipe()
    if not (supervisor := os.fork()):
        os.close(held)
        _supervise(json.loads(plan), list(argv), lifeline)
    _exit_as(os.waitpid(supervisor, 0)[1])
