"""A `requests` session for the vendors' libraries, with Terraform's proxies and certificates."""

from functools import lru_cache
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from statekit.backends.base import timeout_seconds
from statekit.backends.kind import Settings
from statekit.backends.network import PROXY_OPTIONS, proxy_for, trusted_context

_MOST_CONNECTIONS = 64


class _Adapter(HTTPAdapter):
    def __init__(self, proxies: dict[str, str]) -> None:
        super().__init__(pool_maxsize=_MOST_CONNECTIONS)
        self._proxies, self._context = proxies, trusted_context()

    def build_connection_pool_key_attributes(
        self, request: Any, verify: Any, cert: Any = None
    ) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        return host, {**pool, "ssl_context": self._context}

    def send(self, request: Any, *_: Any, **options: Any) -> requests.Response:
        proxy = proxy_for(request.url, self._proxies)
        options |= {"timeout": timeout_seconds(), "proxies": {"all": proxy.url} if proxy else {}}
        return super().send(request, **options)


def session_for(options: Settings) -> requests.Session:
    return _session(tuple((name, options[name]) for name in PROXY_OPTIONS if name in options))


@lru_cache(maxsize=8)
def _session(proxies: tuple[tuple[str, str], ...]) -> requests.Session:
    session, adapter = requests.Session(), _Adapter(dict(proxies))
    session.trust_env = False  # Or a .netrc file would take the place of the credentials.
    for scheme in ("http://", "https://"):
        session.mount(scheme, adapter)
    return session
