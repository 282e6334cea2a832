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
    """Return the hosts that a call is known to need before it runs."""
    if isinstance(tool, ServerCall):
        return hosts.of_urls([tool.server.url]) or access.hosts_of(tool.server)
    if isinstance(tool, InstallDependencies):
        return install.hosts_for(settings)
    if isinstance(tool, RunCommand) and settings.sandbox.enabled:
        return tool.wanted_hosts(settings)
    return ()


def held_hosts(held: Iterable[Need]) -> tuple[str, ...]:
    """Return the hosts that the grants in `held` open."""
    granted = {host for need in held if need.kind == "network" for host in need.granted_hosts}
    return tuple(sorted(granted))


def missing(wanted_hosts: Iterable[str], held: Collection[Need]) -> Need | None:
    """Return the need for those of `wanted_hosts` that `held` does not open, if there are any."""
    granted = held_hosts(held)
    lacking = tuple(host for host in wanted_hosts if not hosts.covers(granted, host))
    return Need("network", hosts=lacking) if lacking else None


def after_refusal(
    refused: Collection[str], line: str, held: Collection[Need], settings: RunSettings
) -> Need:
    """Return what to ask for, once the proxy has refused some hosts to the command `line`.

    A registry is asked for with its other hosts, which the command would want next.
    """
    to_ask = list(refused)
    registry = registries.of(settings, line).hosts
    if set(refused) & set(registry) and (others := missing(registry, held)):
        to_ask += others.hosts
    return Need("network", hosts=tuple(dict.fromkeys(to_ask)))


def network(held: Collection[Need], line: str, settings: RunSettings) -> Network | None:
    """Return the network that `held` gives the command `line`, or None if it gives none."""
    granted = held_hosts(held)
    if not granted:
        return None
    registry = [host for host in registries.of(settings, line).hosts if hosts.covers(granted, host)]
    return Network(granted, configured=tuple(registry))


def is_routine(need: Need, tool: str, line: str, card: Card, settings: RunSettings) -> bool:
    """Whether `allow-network` may grant `need`: public hosts, and those in the user's settings."""
    if need.kind != "network" or hosts.UNFILTERED in need.hosts:
        return False
    if tool in mcp_servers.listed(card):
        return True
    configured = registries.of(settings, line).hosts
    if tool == InstallDependencies.NAME:
        configured = install.hosts_for(settings)
    return all(host in configured or not hosts.is_private(host) for host in need.hosts)
