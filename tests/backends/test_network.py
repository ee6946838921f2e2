"""Proxies and certificates, which are Terraform's on every backend."""

import socket
import socketserver
import threading

import pytest

from lab.states import BEFORE
from lab.tls import server_context
from statekit.backends.network import proxy_for

NOWHERE = "http://127.0.0.1:1"


@pytest.mark.parametrize(
    ("no_proxy", "url", "is_direct"),
    [
        ("", "https://example.test", False),
        ("", "https://localhost:9000", True),
        ("", "https://127.8.0.1", True),
        ("", "https://[::1]:8443", True),
        ("", "https://[::ffff:127.0.0.1]", True),
        ("", "https://localhost.example.test", False),
        ("*", "https://example.test", True),
        ("fd00::/8, [::1]", "https://[fd00::7]:8443", True),
        ("fd00::/8, [::1]", "https://example.test", False),
        ("[fd00::7]:8443", "https://[fd00::7]:8443", True),
        ("fd00::7", "https://[fd00::7]", True),
        ("10.0.0.0/8", "https://10.1.2.3", True),
        ("Example.test", "https://a.example.test", True),
        ("example.test", "https://anexample.test", False),
        (".example.test", "https://example.test", False),
        ("*.example.test", "https://a.example.test", True),
        ("example.test:443", "https://example.test", True),
        ("example.test:80", "https://example.test", False),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(no_proxy, url, is_direct):
    assert (proxy_for(url, {"https_proxy": NOWHERE, "no_proxy": no_proxy}) is None) == is_direct


@pytest.mark.parametrize("location", ["http://state.test/app", "s3://b/k?endpoint=http://s3.test"])
def test_a_proxy_is_used_whatever_no_proxy_lists_and_a_bad_one_is_named(sk, serve, location):
    sk.env |= {"HTTP_PROXY": serve(lambda _: (200, BEFORE)), "NO_PROXY": "fd00::/8,[::1]"}
    assert sk.addresses(location)
    for url in ("ftp://user:hunter2@127.0.0.1", "http://127.0.0.1:port"):
        said = sk.refuses("list", location, env={"HTTP_PROXY": url})
        assert ("HTTP_PROXY" in said, "hunter2" in said) == (True, False)


def test_the_no_proxy_option_of_s3_spares_a_host(sk, serve):
    """127.1 leads to this machine, but by Go's rules it is a name like any other."""
    url = serve(lambda _: (200, BEFORE)).replace("127.0.0.1", "127.1")
    location = f"s3://b/k?endpoint={url}&http_proxy={NOWHERE}&max_retries=1"
    assert "proxy" in sk.refuses("list", location)
    assert sk.addresses(f"{location}&no_proxy=127.1")


@pytest.mark.parametrize("kind", ["http", "lockfile", "gcs"])
def test_a_backend_on_this_machine_is_reached_without_the_proxy(sk, serve, place_of, kind):
    (place := place_of(kind)).put(BEFORE)
    seen = []
    url = serve(lambda request: seen.append(request) or (403, b""))
    for variable in ("HTTP_PROXY", "ALL_PROXY"):
        sk("list", place.location, env={variable: url, "NO_PROXY": None})
    assert seen == []


class Socks(socketserver.StreamRequestHandler):
    """Takes any host, and answers its one request itself."""

    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\5\0")
        self.rfile.read(self.rfile.read(5)[4] + 2)
        self.wfile.write(b"\5\0\0\1" + socket.inet_aton("127.0.0.1") + b"\0\0")
        while self.rfile.readline().strip():
            pass
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + BEFORE)


def test_a_socks_proxy_works_for_http_and_is_named_for_s3(sk):
    with socketserver.TCPServer(("127.0.0.1", 0), Socks) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        sk.env["ALL_PROXY"] = url = f"socks5://127.0.0.1:{server.server_address[1]}"
        assert sk.addresses("http://state.test/app")
    assert "ALL_PROXY" in sk.refuses("list", "http://state.test/app")
    sk.env["HTTP_PROXY"] = url
    assert "HTTP_PROXY names a SOCKS" in sk.refuses("list", "s3://b/k?endpoint=http://s3.test")


@pytest.mark.parametrize("form", ["{}/state", "s3://b/k?max_retries=1&endpoint={}"])
def test_an_authority_in_the_systems_store_is_trusted(sk, serve, form):
    """SSL_CERT_FILE is how OpenSSL is told where that store is."""
    context, authority = server_context(sk)
    location = form.format(serve(lambda _: (200, BEFORE), context))
    assert "certificate" in sk.refuses("list", location).lower()
    assert sk("list", location, env={"SSL_CERT_FILE": authority}).stdout


@pytest.mark.parametrize("source", ["profile", "REQUESTS_CA_BUNDLE"])
def test_s3_trusts_the_bundle_that_the_aws_configuration_names(sk, serve, source):
    context, authority = server_context(sk)
    location = f"s3://b/k?max_retries=1&endpoint={serve(lambda _: (200, BEFORE), context)}"
    assert "CERTIFICATE" in sk.refuses("list", location).upper()
    profile = sk.write("config", f"[default]\nca_bundle = {authority}\n")
    sk.env |= {"AWS_CONFIG_FILE": profile} if source == "profile" else {source: authority}
    assert sk.addresses(location)
