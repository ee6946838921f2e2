"""HTTP requests with retries and safe redirects, and their failures in a user's words."""

import base64
import hashlib
import ssl
import tempfile
from collections.abc import Callable, Container, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import httpx
from socksio import SOCKSError

from statekit.backends.base import (
    DeniedError,
    check_size,
    timeout_seconds,
)
from statekit.backends.http.options import CERTIFICATES
from statekit.backends.network import PROXY_OPTIONS, Proxy, proxy_for, trusted_context
from statekit.backends.retries import Retries
from statekit.errors import StatekitError

MAX_REDIRECTS = 3


class Reply(NamedTuple):
    status: int
    body: bytes
    headers: httpx.Headers


class HttpClient:
    tls_advice = (
        "For a private CA set TF_HTTP_CLIENT_CA_CERTIFICATE_PEM; for a client certificate, "
        "TF_HTTP_CLIENT_CERTIFICATE_PEM and TF_HTTP_CLIENT_PRIVATE_KEY_PEM."
    )
    follows_other_hosts = False

    def __init__(self, options: Mapping[str, Any], headers: Mapping[str, str], advice: str) -> None:
        """`advice` says which credentials to check."""
        self.options, self.headers, self.advice = options, headers, advice

    def request(
        self,
        method: str,
        url: httpx.URL,
        body: bytes | None = None,
        has_landed: Callable[[], bool] | None = None,
        headers: Mapping[str, str] | None = None,
        waits_on: Container[int] = (429,),
    ) -> Reply:
        """`has_landed` is asked before a request that may have arrived is sent again."""
        retries = self._retries()
        while True:
            try:
                reply = self._follow(method, url, body, {**self.headers, **(headers or {})})
            except (httpx.HTTPError, SOCKSError) as error:
                failure = _from_transport(error, url, self._proxy(url), self.tls_advice)
                reply = Reply(0, b"", httpx.Headers())
            else:
                if reply.status != 429 and (reply.status < 500 or reply.status == 501):
                    return self._checked(reply)
                failure = self._failure(reply, method)
            if has_landed and reply.status != 429 and has_landed():
                return Reply(200, b"", httpx.Headers())
            retries.wait_or_raise(failure, reply.headers, is_limited=reply.status in waits_on)

    def _retries(self) -> Retries:
        defaults = {"retry_max": 2, "retry_wait_min": 1, "retry_wait_max": 30}
        return Retries(*(self._number(name, default) for name, default in defaults.items()))

    def _failure(self, reply: Reply, method: str) -> StatekitError:
        return unexpected(reply, method)

    def _number(self, name: str, default: float) -> float:
        try:
            return float(self.options.get(name, default))
        except ValueError:
            raise StatekitError(f"`{name}` is not a number", "Correct it.") from None

    def _follow(
        self, method: str, url: httpx.URL, body: bytes | None, headers: dict[str, str]
    ) -> Reply:
        for _ in range(MAX_REDIRECTS + 1):
            reply = self._send(method, url, body, headers)
            if reply.status not in (301, 302, 303, 307, 308):
                return reply
            target = url.join(reply.headers.get("location", ""))
            same_origin = (target.scheme, target.netloc) == (url.scheme, url.netloc)
            if (
                not same_origin
                and self.follows_other_hosts
                and (method, target.scheme) == ("GET", "https")
            ):
                headers = {}
            elif not same_origin or (method != "GET" and reply.status < 307):
                raise StatekitError(
                    f"the server redirects to {target.scheme}://{target.netloc.decode()}"
                    f"{target.path}, and credentials do not follow",
                    f"If that is a login page: {self.advice} Otherwise use the final address.",
                )
            url = target
        raise StatekitError("the server redirects in a loop", "Check the address.")

    def _proxy(self, url: httpx.URL) -> Proxy | None:
        options = {name: self.options[name] for name in PROXY_OPTIONS if name in self.options}
        return proxy_for(str(url), options, takes_all_proxy=True)

    def _send(
        self, method: str, url: httpx.URL, body: bytes | None, headers: dict[str, str]
    ) -> Reply:
        headers = headers if body is None else headers | self._body_headers(body)
        proxy = self._proxy(url)
        skips = str(self.options.get("skip_cert_verification")).lower() in ("true", "1")
        client = _client(proxy and proxy.url, skips, *map(self.options.get, CERTIFICATES))
        seconds = timeout_seconds()
        with client.stream(method, url, content=body, headers=headers, timeout=seconds) as response:
            check_size(int(response.headers.get("content-length", 0)))
            received = bytearray()
            for chunk in response.iter_bytes():
                received += chunk
                check_size(len(received))
            return Reply(response.status_code, bytes(received), response.headers)

    def _body_headers(self, body: bytes) -> dict[str, str]:
        digest = hashlib.md5(body, usedforsecurity=False).digest()
        return {
            "Content-Type": "application/json",
            "Content-MD5": base64.b64encode(digest).decode(),
        }

    def _check_access(self, reply: Reply) -> None:
        if reply.status == 401:
            problem = "are wrong or have expired" if self.headers else "are missing"
            raise DeniedError(f"the credentials {problem} (HTTP 401)", self.advice)
        if reply.status == 403:
            raise DeniedError(
                "the credentials' role is too low (HTTP 403)",
                "On GitLab, reading takes Developer; locking and writing take Maintainer, "
                "the `api` scope, and no protection rule against it.",
            )

    def _checked(self, reply: Reply) -> Reply:
        self._check_access(reply)
        if reply.status < 300 and reply.body[:200].lstrip().lower()[:5] in (b"<!doc", b"<html"):
            raise StatekitError(
                "the server answered with an HTML page, such as a login page",
                f"Check the address and any proxy in front of it. {self.advice}",
            )
        return reply


def unexpected(reply: Reply, method: str) -> StatekitError:
    """The body is left out: a server may echo what it was sent."""
    hint = {
        404: "Check the address. GitLab also says this of a project that the token cannot see.",
        405: "Check `lock_method`, `unlock_method` and `update_method`.",
        413: "The state is larger than the server accepts.",
        422: "On GitLab: that serial is taken, or the state is marked for deletion.",
        429: "The rate limit lasted too long. Try again later, or with fewer --jobs.",
    }.get(reply.status, "Try again, and look at the server's log.")
    kind = DeniedError if reply.status < 500 else StatekitError
    return kind(f"the server answered {method} with HTTP {reply.status}", hint)


def _from_transport(
    error: Exception, url: httpx.URL, proxy: Proxy | None, tls_advice: str
) -> StatekitError:
    host = url.netloc.decode() + (f", through the proxy in {proxy.set_by}," if proxy else "")
    if isinstance(error, httpx.TimeoutException):
        hint = "Check the network, or raise STATEKIT_TIMEOUT."
        return StatekitError(f"{host} did not answer in time", hint)
    if "WRONG_VERSION_NUMBER" in str(error):
        return StatekitError(
            f"{host} does not speak TLS", "If that is meant, write http:// before it."
        )
    if "SSL" in str(error):
        return StatekitError(f"the TLS connection to {host} failed: {error}", tls_advice)
    if isinstance(error, httpx.LocalProtocolError):  # Its text quotes the header.
        return StatekitError("a credential or a header is not valid in HTTP", "Look for a newline.")
    return StatekitError(f"the connection to {host} failed: {error}", "Check the address.")


@lru_cache(maxsize=8)
def _client(
    proxy: str | None,
    skips_checks: bool,
    authority: str | None,
    certificate: str | None,
    key: str | None,
) -> httpx.Client:
    context = httpx.create_ssl_context(verify=False) if skips_checks else trusted_context()
    try:
        if authority:
            context.load_verify_locations(cadata=authority)
        if certificate or key:
            with tempfile.NamedTemporaryFile("w") as file:  # OpenSSL takes these only from a file.
                file.write(f"{certificate or ''}\n{key or ''}\n")
                file.flush()
                context.load_cert_chain(file.name, password="")
    except (ssl.SSLError, ValueError, TypeError):
        raise StatekitError(
            "a certificate or its key cannot be read",
            "The TF_HTTP_CLIENT_*_PEM settings hold the PEM text itself, not a path.",
        ) from None
    headers = {"User-Agent": "statekit"}
    return httpx.Client(verify=context, proxy=proxy, trust_env=False, headers=headers)
