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
        address = ipaddress.ip_address(name)
    except ValueError:
        return None
    if address.version == 6 and address.ipv4_mapped:
        return address.ipv4_mapped
    return address


def _canonical(name: str) -> str:
    """Return the one spelling of a name or an address."""
    name = str(_address(name) or name.lower().removesuffix("."))
    return LOCAL if name in ("127.0.0.1", "::1") else name


def written(name: str, port: int | None) -> str:
    """Return a host as a person is asked about it. A web port is left out of a public name."""
    name = _canonical(name)
    host = f"[{name}]" if ":" in name else name
    if port is None or (port in WEB_PORTS and name != LOCAL and not _address(name)):
        return host
    return f"{host}:{port}"


def parse(text: str) -> str:
    """Return the stored form of a URL, or of a host as a person or a model writes it."""
    text = text.strip()
    if text.lower() in (ANY_PUBLIC, UNFILTERED):
        return text.lower()
    with suppress(ValueError):  # Which covers a bad port, and a name that IDNA refuses.
        url = urlsplit(text if "://" in text else f"//{text}")
        name = _canonical((url.hostname or "").encode("idna").decode())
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
    hosts = tuple(dict.fromkeys(map(parse, texts)))
    if len(hosts) > MAX_HOSTS:
        raise Error(f"A list of hosts has at most {MAX_HOSTS}.")
    return hosts


def of_urls(texts: Iterable[str]) -> tuple[str, ...]:
    """Return the hosts of the URLs that occur in `texts`."""
    hosts: dict[str, None] = {}
    for url in (url for text in texts for url in _URL.findall(text)):
        with suppress(Error):
            hosts[parse(url)] = None
    return tuple(host for host in hosts if not host.startswith("*"))[:MAX_HOSTS]


def _name_and_ports(host: str) -> tuple[str, tuple[int, ...]]:
    url = urlsplit(f"//{host}")
    return url.hostname or "", (url.port,) if url.port else WEB_PORTS


def _matches(host: str, name: str, port: int) -> bool:
    pattern, ports = _name_and_ports(host)
    if pattern.startswith("*."):
        return name.endswith(pattern[1:]) and not _address(name) and port in ports
    return pattern == name and port in ports


def is_public(address: str) -> bool:
    """Whether `address` is neither in a private or reserved range, nor one of this machine's."""
    ip = _address(address)
    if ip and ip.version == 6:
        if ip in _NAT64:
            ip = ipaddress.IPv4Address(ip.packed[-4:])
        elif ip.is_site_local:
            return False
        else:
            ip = ip.sixtofour or ip
    if not ip or not ip.is_global or ip.is_multicast or ip.is_reserved:
        return False
    return ip != _AZURE_PLATFORM and not _is_of_this_machine(ip)


def _is_of_this_machine(address: Address) -> bool:
    """Only an address of this machine can be bound."""
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    with suppress(OSError), socket.socket(family) as probe:
        probe.bind((str(address), 0))
        return True
    return False


def is_private(host: str) -> bool:
    """Whether granting `host` opens this machine or a private range."""
    name = _name_and_ports(host)[0]
    return name in (LOCAL, UNFILTERED) or bool(_address(name) and not is_public(name))


def covers(granted: Iterable[str], host: str) -> bool:
    """Whether the `granted` hosts allow all that `host` stands for."""
    granted = list(granted)
    if host in granted or UNFILTERED in granted:
        return True
    if ANY_PUBLIC in granted and not is_private(host):
        return True
    name, ports = _name_and_ports(host)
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
        """The ports of this machine's own services that are named."""
        named = map(_name_and_ports, self.hosts)
        return sorted({port for name, ports in named if name == LOCAL for port in ports})

    def allows_name(self, name: str, port: int) -> bool:
        """Whether a name may be looked up. That is asked first, since a look-up can carry data."""
        if ANY_PUBLIC in self.hosts:
            return True
        return any(_matches(host, _canonical(name), port) for host in self.hosts)

    def allows_address(self, name: str, port: int, address: str) -> bool:
        """Whether an allowed name may be reached at `address`, to which it leads."""
        return (
            is_public(address)
            or any(_matches(host, _canonical(name), port) for host in self.configured)
            or any(_matches(host, _canonical(address), port) for host in self.hosts)
        )
