"""Which proxy a request takes, and which certificates it trusts, by Terraform's rules."""

import os
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from statekit.errors import StatekitError

if TYPE_CHECKING:
    import ssl

PROXY_OPTIONS = ("http_proxy", "https_proxy", "no_proxy")
_SCHEMES = ("http", "https", "socks5", "socks5h")


class Proxy(NamedTuple):
    url: str  # It may hold a password.
    set_by: str


def trusted_context() -> "ssl.SSLContext":
    """The system's authorities, and the public ones for a container that has none."""
    import ssl

    import certifi
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(certifi.where())
    return context


def proxy_options(environment: Mapping[str, str]) -> dict[str, str]:
    found = {n: environment.get(n.upper()) or environment.get(n) for n in PROXY_OPTIONS}
    return {name: value for name, value in found.items() if value}


def proxy_for(
    url: str, options: Mapping[str, str], *, takes_all_proxy: bool = False
) -> Proxy | None:
    """The options win over the variables of the same names."""
    settings, parts = {**proxy_options(os.environ), **options}, urlsplit(url)
    name = f"{parts.scheme}_proxy"
    host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    exempt = settings.get("no_proxy", "").lower().split(",")
    if takes_all_proxy and name not in settings:
        name = "all_proxy"
        settings[name] = os.environ.get("ALL_PROXY") or os.environ.get(name, "")
    if not settings.get(name) or _is_loopback(host):
        return None
    if any(_covers(entry.strip(), host, port) for entry in exempt):
        return None
    given = settings[name]
    proxy = Proxy(
        given if "://" in given else f"http://{given}",
        f"the option `{name}`" if name in options else name.upper(),
    )
    with suppress(ValueError):
        parts = urlsplit(proxy.url)
        if parts.scheme in _SCHEMES and parts.hostname and parts.port != 0:
            return proxy
    raise StatekitError(f"{proxy.set_by} is not a proxy's URL", "Write it as http://HOST:PORT.")


def _is_loopback(host: str) -> bool:
    """A proxy would get the credentials, and would reach its own machine with them."""
    with suppress(ValueError):
        address = ip_address(host)
        return (getattr(address, "ipv4_mapped", None) or address).is_loopback
    return host == "localhost"


def _covers(entry: str, host: str, port: int) -> bool:
    """An entry of NO_PROXY is *, a range, or an address or a domain that may have a port."""
    name, _, only_port = entry.rpartition(":")
    if not only_port.isdecimal() or (":" in name and not name.endswith("]")):
        name, only_port = entry, str(port)
    if not name or only_port != str(port):
        return False
    with suppress(ValueError):
        return ip_address(host) in ip_network(name.strip("[]"), strict=False)
    return name in ("*", host) or host.endswith(f".{name.lstrip('*.')}")
