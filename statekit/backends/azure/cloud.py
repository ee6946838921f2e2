"""Where one of Azure's clouds has its storage, its sign-in and its Resource Manager."""

from functools import lru_cache
from typing import NamedTuple

from statekit.backends.http.service import ServiceClient
from statekit.backends.kind import Settings
from statekit.backends.network import PROXY_OPTIONS
from statekit.errors import StatekitError, some


class Cloud(NamedTuple):
    storage_suffix: str
    login: str
    resource_manager: str


_PUBLIC = Cloud(
    "core.windows.net", "https://login.microsoftonline.com", "https://management.azure.com"
)
_GOVERNMENT = Cloud(
    "core.usgovcloudapi.net",
    "https://login.microsoftonline.us",
    "https://management.usgovcloudapi.net",
)
_CHINA = Cloud(
    "core.chinacloudapi.cn", "https://login.chinacloudapi.cn", "https://management.chinacloudapi.cn"
)
_BY_NAME = {
    "public": _PUBLIC,
    "global": _PUBLIC,
    "canary": _PUBLIC,
    "usgovernment": _GOVERNMENT,
    "usgovernmentl4": _GOVERNMENT,
    "usgovernmentl5": _GOVERNMENT,
    "dod": _GOVERNMENT,
    "china": _CHINA,
}


def cloud_of(options: Settings) -> Cloud:
    if host := options.get("metadata_host"):
        return _described_by(host, tuple((n, options[n]) for n in PROXY_OPTIONS if n in options))
    name = options.get("environment", "public")
    if name.lower() not in _BY_NAME:
        raise StatekitError(f"Azure has no environment {name}", f"There are: {some(_BY_NAME)}.")
    return _BY_NAME[name.lower()]


@lru_cache(maxsize=8)
def _described_by(host: str, proxies: tuple[tuple[str, str], ...]) -> Cloud:
    client = ServiceClient("Azure's metadata host", dict(proxies))
    reply = client.request(
        "GET", client.url(f"https://{host}/metadata/endpoints?api-version=2022-09-01")
    )
    if reply.status != 200:
        raise client.unexpected(reply)
    found = client.decoded(reply)
    try:
        login, manager = found["authentication"]["loginEndpoint"], found["resourceManager"]
        return Cloud(found["suffixes"]["storage"], login.rstrip("/"), manager.rstrip("/"))
    except (KeyError, TypeError, AttributeError):
        raise client.misunderstood() from None
