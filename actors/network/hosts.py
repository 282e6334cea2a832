"""Which hosts a command may reach: how they are written, and the rule that the proxy applies."""

import ipaddress
import re
import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from ...storage.errors import Error

ANY_PUBLIC = "*"
UNFILTERED = "unfiltered"  # The machine's own network, with no proxy in between.
LOCAL = "localhost"
WEB_PORTS = (80, 443)  # Those of a host that is written without one.
MAX_HOSTS = 100

_PORTS = {
    "http": 80,
    "https": 443,
    "ws": 80,
    "wss": 443,
    "postgres": 5432,
    "postgresql": 5432,
    "mysql": 3306,
    "mariadb": 3306,
    "redis": 6379,
    "rediss": 6379,
    "mongodb": 27017,
    "amqp": 5672,
    "amqps": 5671,
}
_NAME = re.compile(r"(\*\.)?[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_URL = re.compile(r"\b[a-z][a-z0-9+]{0,30}://[^\s'\"<>,;|&()`\\]{1,2000}", re.IGNORECASE)
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_AZURE_PLATFORM = ipaddress.ip_address("168.63.129.16")  # Private, though its range is not.

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def _address(name: str) -> Address | None:
    try:
        found = ipaddress.ip_address(name)
    except ValueError:
        return None
    if found.version == 6 and found.ipv4_mapped:
        return found.ipv4_mapped
    return found


def _plain(name: str) -> str:
    """The one spelling of a name or an address."""
    name = str(_address(name) or name.lower().removesuffix("."))
    return LOCAL if name in ("127.0.0.1", "::1") else name


def written(name: str, port: int | None) -> str:
    """As a person is asked about it. A web port is left out of a public name."""
    name = _plain(name)
    shown = f"[{name}]" if ":" in name else name
    if port is None or (port in WEB_PORTS and name != LOCAL and not _address(name)):
        return shown
    return f"{shown}:{port}"


def parse(text: str) -> str:
    """A host as a person or a model writes it, or a URL, in the form that is stored and shown."""
    text = text.strip()
    if text.lower() in (ANY_PUBLIC, UNFILTERED):
        return text.lower()
    with suppress(ValueError):  # Which covers a bad port, and a name that IDNA refuses.
        url = urlsplit(text if "://" in text else f"//{text}")
        name = _plain((url.hostname or "").encode("idna").decode())
        port = url.port or _PORTS.get(url.scheme.partition("+")[0])
        is_name = len(name) <= 253 and _NAME.fullmatch(name) and name != UNFILTERED
        is_range = not url.scheme and url.path.strip("/")
        if (is_name or (_address(name) and "%" not in name)) and not is_range and url.port != 0:
            return written(name, port)
    raise Error(
        f"{text[:100]!r} is not a host.",
        "Write it as example.com, *.example.com, example.com:8443 or localhost:5432.",
    )


def parse_all(texts: Iterable[str]) -> tuple[str, ...]:
    found = tuple(dict.fromkeys(map(parse, texts)))
    if len(found) > MAX_HOSTS:
        raise Error(f"A list of hosts has at most {MAX_HOSTS}.")
    return found


def of_urls(texts: Iterable[str]) -> tuple[str, ...]:
    """The hosts of the URLs that occur in `texts`."""
    found: dict[str, None] = {}
    for url in (url for text in texts for url in _URL.findall(text)):
        with suppress(Error):
            found[parse(url)] = None
    return tuple(host for host in found if not host.startswith("*"))[:MAX_HOSTS]


def _split(host: str) -> tuple[str, tuple[int, ...]]:
    url = urlsplit(f"//{host}")
    return url.hostname or "", (url.port,) if url.port else WEB_PORTS


def _matches(host: str, name: str, port: int) -> bool:
    pattern, ports = _split(host)
    if pattern.startswith("*."):
        return name.endswith(pattern[1:]) and not _address(name) and port in ports
    return pattern == name and port in ports


def is_public(address: str) -> bool:
    """Whether it is neither in a private or reserved range, nor one of this machine's."""
    found = _address(address)
    if found and found.version == 6:
        if found in _NAT64:
            found = ipaddress.IPv4Address(found.packed[-4:])
        elif found.is_site_local:
            return False
        else:
            found = found.sixtofour or found
    if not found or not found.is_global or found.is_multicast or found.is_reserved:
        return False
    return found != _AZURE_PLATFORM and not _is_own(found)


def _is_own(address: Address) -> bool:
    """Only an address of this machine can be bound."""
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    with suppress(OSError), socket.socket(family) as probe:
        probe.bind((str(address), 0))
        return True
    return False


def is_private(host: str) -> bool:
    """Whether granting it opens this machine or a private range."""
    name = _split(host)[0]
    return name in (LOCAL, UNFILTERED) or bool(_address(name) and not is_public(name))


def covers(granted: Iterable[str], host: str) -> bool:
    granted = list(granted)
    if host in granted or UNFILTERED in granted:
        return True
    if ANY_PUBLIC in granted and not is_private(host):
        return True
    name, ports = _split(host)
    return all(any(_matches(pattern, name, port) for pattern in granted) for port in ports)


def described(hosts: Iterable[str]) -> str:
    words = {
        ANY_PUBLIC: "any public host",
        UNFILTERED: "the whole network, with this machine's own services and private ranges",
    }
    return ", ".join(words.get(host, host) for host in hosts)


class Refusals:
    """Answers no for a command, and remembers what it asked for."""

    def __init__(self) -> None:
        self.hosts: list[str] = []

    def note(self, host: str) -> bool:
        self.hosts.append(host)
        return False

    def __str__(self) -> str:
        return f"The sandbox refused it {described(self.hosts)}."


def _refuse(host: str) -> bool:
    return False


@dataclass(frozen=True)
class Network:
    """What one command may reach."""

    # A name among these counts only at a public address, since its owner chooses where it leads.
    granted: tuple[str, ...] = ()
    # These come from the user's own settings, and count wherever they lead.
    configured: tuple[str, ...] = ()
    ask: Callable[[str], bool] = _refuse  # About any other host. It may wait for a person.

    @property
    def hosts(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.configured, *self.granted)))

    @property
    def unfiltered(self) -> bool:
        return UNFILTERED in self.hosts

    @property
    def local_ports(self) -> list[int]:
        """Those of this machine's own services that are named."""
        named = map(_split, self.hosts)
        return sorted({port for name, ports in named if name == LOCAL for port in ports})

    def allows_name(self, name: str, port: int) -> bool:
        """Before it is looked up, since a look-up can carry data out too."""
        if ANY_PUBLIC in self.hosts:
            return True
        return any(_matches(host, _plain(name), port) for host in self.hosts)

    def allows_address(self, name: str, port: int, address: str) -> bool:
        """For an allowed name that leads to `address`."""
        return (
            is_public(address)
            or any(_matches(host, _plain(name), port) for host in self.configured)
            or any(_matches(host, _plain(address), port) for host in self.hosts)
        )
