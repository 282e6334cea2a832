"""Which hosts a tool call must be granted, and the network that it then gets."""

from collections.abc import Collection, Iterable

from ..cards import Card
from ..network import hosts
from ..network.hosts import Network
from ..safety.approvals import Need
from ..sandbox import access, registries
from ..settings.run import RunSettings
from ..tools import install, mcp_servers
from ..tools.base import Tool
from ..tools.install import InstallDependencies
from ..tools.mcp_servers import ServerCall
from ..tools.toolbox import RunCommand

IGNORED_THE_PROXY = (
    "It found no network. Hosts are reached through the proxy in HTTPS_PROXY, and this machine's "
    "own ports directly, once you name them in `hosts`. A program that ignores the proxy, such "
    f'as ssh, needs the host "{hosts.UNFILTERED}".'
)


def wanted(tool: Tool, settings: RunSettings) -> tuple[str, ...]:
    if isinstance(tool, ServerCall):
        return hosts.of_urls([tool.server.url]) or access.hosts_of(tool.server)
    if isinstance(tool, InstallDependencies):
        return install.hosts_for(settings)
    if isinstance(tool, RunCommand) and settings.sandbox.enabled:
        return tool.wanted_hosts(settings)
    return ()


def held_hosts(held: Iterable[Need]) -> tuple[str, ...]:
    found = (host for need in held if need.kind == "network" for host in need.granted_hosts)
    return tuple(sorted(set(found)))


def missing(named: Iterable[str], held: Collection[Need]) -> Need | None:
    granted = held_hosts(held)
    lacking = tuple(host for host in named if not hosts.covers(granted, host))
    return Need("network", hosts=lacking) if lacking else None


def after_refusal(
    refused: Collection[str], line: str, held: Collection[Need], settings: RunSettings
) -> Need:
    """A registry is asked for with its other hosts, which the command would want next."""
    registry = registries.of(settings, line).hosts
    others = missing(registry, held) if set(refused) & set(registry) else None
    named = (*refused, *(others.hosts if others else ()))
    return Need("network", hosts=tuple(dict.fromkeys(named)))


def network(held: Collection[Need], line: str, settings: RunSettings) -> Network | None:
    if not (granted := held_hosts(held)):
        return None
    registry = [host for host in registries.of(settings, line).hosts if hosts.covers(granted, host)]
    return Network(granted, configured=tuple(registry))


def is_routine(need: Need, tool: str, line: str, card: Card, settings: RunSettings) -> bool:
    """Whether `allow-network` may grant it: public hosts, and those of the user's own settings."""
    if need.kind != "network" or hosts.UNFILTERED in need.hosts:
        return False
    if tool in mcp_servers.listed(card):
        return True
    own = registries.of(settings, line).hosts
    if tool == InstallDependencies.NAME:
        own = install.hosts_for(settings)
    return all(host in own or not hosts.is_private(host) for host in need.hosts)
