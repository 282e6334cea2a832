"""Runs one program under Landlock, and ends all that it started. Its first argument is a `Plan`.

It is started as a script, once for each command, so it imports little and nothing of Folkmoot's.
"""

import ctypes
import json
import os
import select
import signal
import stat
import struct
import sys
from contextlib import suppress

FAILED = 125  # The exit code when it could not confine the program, which then did not run.

# Landlock's rights over files, each a bit, and how many there are in each version of it.
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, REMOVE_FILE = 1, 2, 4, 8, 32
MAKE_CHAR, MAKE_REG, MAKE_BLOCK, TRUNCATE, IOCTL, CONNECT = (1 << n for n in (6, 8, 11, 14, 15, 16))
_RIGHTS = {3: 15, 5: 16, 9: 17}
SCOPES, SOCKETS = 6, 9  # The versions that cover signals, and sockets that have a path.
OLDEST = min(_RIGHTS)

READ = EXECUTE | READ_FILE | READ_DIR | CONNECT  # A socket that is shown can be used.
WRITE = ~(MAKE_CHAR | MAKE_BLOCK)
UNLISTED = READ_FILE | WRITE_FILE | MAKE_REG | REMOVE_FILE | TRUNCATE
_OF_A_FILE = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL | CONNECT

# For seccomp: each processor's mark, and its number for socket(), which socketpair() follows.
MACHINES = {"x86_64": (0xC000003E, 41, 53), "aarch64": (0xC00000B7, 198, 199)}
_IO_URING_SETUP, _PIDFD_OPEN, _CREATE, _ADD_RULE, _RESTRICT = 425, 434, 444, 445, 446
_UNIX, _INET, _INET6, _NETLINK, _STREAM = 1, 2, 10, 16, 1
_EACCES, _ENOSYS, _ENETUNREACH = 13, 38, 101
_SET_SECCOMP, _SET_SUBREAPER, _NO_NEW_PRIVS = 22, 36, 38

Plan = tuple[int, bool, list[tuple[str, int]]]  # The version to use, the network, and the grants.
_libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, *arguments: int | bytes) -> int:
    result: int = _libc[name](*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def version() -> int:
    """Raises OSError if the kernel has no Landlock."""
    return _call("syscall", _CREATE, 0, 0, 1)


def _restrict_files(abi: int, grants: list[tuple[str, int]]) -> None:
    handled = (1 << max(count for since, count in _RIGHTS.items() if since <= abi)) - 1
    wanted = struct.pack("QQQ", handled, 0, 0b11 if abi >= SCOPES else 0)
    ruleset = _call("syscall", _CREATE, wanted, len(wanted), 0)
    for path, rights in grants:
        with suppress(FileNotFoundError, PermissionError):
            place = os.open(path, os.O_PATH)
            rights &= handled if stat.S_ISDIR(os.fstat(place).st_mode) else handled & _OF_A_FILE
            _call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, place), 0)
    _call("syscall", _RESTRICT, ruleset, 0)


def _restrict_sockets(abi: int, network: bool) -> None:
    """Landlock's own rules for the network leave out UDP, and in old versions, Unix sockets."""
    machine, socket, socketpair = MACHINES[os.uname().machine]
    allow, fail = 0x7FFF0000, 0x50000

    def step(code: int, value: int, if_so: int = 0, if_not: int = 0) -> list[bytes]:
        return [struct.pack("HBBI", code, if_so, if_not, value)]

    def load(offset: int) -> list[bytes]:
        return step(0x20, offset)

    def give(verdict: int) -> list[bytes]:
        return step(0x06, verdict)

    def when(value: int, steps: list[bytes], test: int = 0x15) -> list[bytes]:
        return step(test, value, 0, len(steps)) + steps

    local = allow if abi >= SOCKETS else fail | _EACCES
    remote = allow if network else fail | _ENETUNREACH
    families = {_UNIX: local, _INET: remote, _INET6: remote, _NETLINK: allow}
    by_family = [s for family, verdict in families.items() for s in when(family, give(verdict))]
    by_type = load(24) + step(0x54, 0xF) + when(_STREAM, give(allow))  # Others can name a peer.
    steps = load(4) + step(0x15, machine, 1) + give(fail | _ENOSYS) + load(0)
    steps += when(0x40000000, give(fail | _ENOSYS), 0x35)  # The same calls, by other numbers.
    steps += when(_IO_URING_SETUP, give(fail | _ENOSYS))
    steps += when(socket, load(16) + by_family + give(fail | _EACCES))
    steps += when(socketpair, by_type + give(local)) + give(allow)
    code = ctypes.create_string_buffer(b"".join(steps))
    _call("prctl", _SET_SECCOMP, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0)


def _become(plan: Plan, argv: list[str]) -> None:
    abi, network, grants = plan
    try:
        _call("prctl", _NO_NEW_PRIVS, 1, 0, 0, 0)
        _restrict_files(abi, grants)
        _call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))
        _restrict_sockets(abi, network)
        os.setpgid(0, 0)
        for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # By Python, and so by what it starts.
            signal.signal(ignored, signal.SIG_DFL)
        os.execvp(argv[0], argv)
    except OSError as error:
        print(f"landlock: {argv[0]}: {error.strerror}", file=sys.stderr, flush=True)
    finally:
        os._exit(FAILED)


def _children() -> list[int]:
    found: list[int] = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


def _exit_as(status: int) -> None:
    code = os.waitstatus_to_exitcode(status)
    os._exit(code if code >= 0 else 128 - code)


def _supervise(plan: Plan, argv: list[str], lifeline: int) -> None:
    """Outside the group that the runtime kills. Orphans become its children, wherever they hid."""
    os.setsid()
    _call("prctl", _SET_SUBREAPER, 1, 0, 0, 0)
    if not (child := os.fork()):
        _become(plan, argv)
    ended = _call("syscall", _PIDFD_OPEN, child, 0)  # Some builds of Python lack os.pidfd_open.
    select.select([lifeline, ended], [], [])
    for kill in (os.killpg, os.kill):
        with suppress(ProcessLookupError):
            kill(child, signal.SIGKILL)
    status = os.waitpid(child, 0)[1]
    with suppress(ChildProcessError):
        while True:
            for orphan in () if os.waitpid(-1, os.WNOHANG)[0] else _children():
                os.kill(orphan, signal.SIGKILL)
                os.waitpid(orphan, 0)
    _exit_as(status)


def main(plan: str, *argv: str) -> None:
    lifeline, held = os.pipe()
    if not (supervisor := os.fork()):
        os.close(held)
        _supervise(json.loads(plan), list(argv), lifeline)
    _exit_as(os.waitpid(supervisor, 0)[1])


if __name__ == "__main__":
    main(*sys.argv[1:])
