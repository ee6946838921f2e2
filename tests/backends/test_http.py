"""What is particular to GitLab and to the HTTP backend."""

import ssl
import threading
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from lab.gitlab import DEVELOPER, MAINTAINER
from lab.states import BEFORE, corpus, serial_of

REMOVE = ("rm", "random_id.single", "--yes", "-s")


@pytest.mark.parametrize("name", ["prod", "eu/app.v2", "a b#c?d%2F"])
def test_a_gitlab_location_names_any_state(sk, gitlab, name):
    place = gitlab.place(name)
    place.put(BEFORE)
    sk(*REMOVE, f"gitlab://acme/infra/{place.location.rpartition('/')[2]}")
    assert list(gitlab.states) == [name]
    assert serial_of(place.get()) == serial_of(BEFORE) + 1


@pytest.mark.parametrize(
    ("token", "message"),
    [
        (None, "credentials are missing"),
        ("glpat-wrong", "wrong or have expired"),
        (DEVELOPER, "role is too low"),
    ],
)
def test_credentials_that_do_not_do(sk, gitlab, token, message):
    gitlab.place().put(BEFORE)
    assert message in sk.refuses(*REMOVE, "gitlab://acme/infra/app", env={"GITLAB_TOKEN": token})
    assert "nothing to recover" in sk("recover").text


@pytest.mark.parametrize(
    "command",
    [("freeze", "--reason", "r"), ("unlock", "--id", "x", "--yes"), ("doctor",), ("versions",)],
)
def test_a_mistyped_name_creates_nothing(sk, gitlab, command):
    assert "no state here" in sk(*command, "gitlab://acme/infra/prdo", code=1).text
    assert gitlab.states == {}


def test_an_encrypted_state_is_backed_up_and_not_read_as_empty(sk, gitlab):
    gitlab.place().put(corpus("v4-tofu-encrypted"))
    assert sk.one("backup", "gitlab://acme/infra/app")["snapshot"]
    assert "encrypted" in sk.refuses("list", "gitlab://acme/infra/app")


def test_another_key_provider_is_backed_up_and_not_edited(sk):
    sk.write(
        "terraform.tfstate",
        b'{"serial":1,"lineage":"l","meta":{"key_provider.aws_kms.k":"e30="},"encrypted_data":"AAAA","encryption_version":"v0"}',
    )
    sk.env["STATEKIT_PASSPHRASE"] = "a passphrase of some length"
    sk("backup")
    assert "key_provider.aws_kms.k" in sk.refuses(*REMOVE, ".")


def test_credentials_do_not_follow_a_redirect_to_another_server(sk, serve):
    seen = []
    other = serve(lambda request: seen.append(request) or (200, BEFORE))
    url = serve(
        lambda request: (
            (200, BEFORE)
            if request.path == "/new"
            else (307, b"", {"Location": other if request.path == "/away" else "/new"})
        )
    )
    sk.env |= {"TF_HTTP_USERNAME": "u", "TF_HTTP_PASSWORD": MAINTAINER}
    assert sk.addresses(f"{url}/old")
    assert "credentials do not follow" in sk.refuses("list", f"{url}/away")
    assert seen == []


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((200, b"\n<!DOCTYPE html><title>Sign in</title>"), "HTML page"),
        ((502, b""), "HTTP 502"),
        (None, "did not answer in time"),
    ],
)
def test_a_bad_answer_is_never_an_empty_state(sk, serve, reply, message):
    url = serve(lambda _: reply or threading.Event().wait(2) or None)
    assert message in sk.refuses("backup", url, env={"STATEKIT_TIMEOUT": "0.3"})


def test_a_retry_after_that_is_too_far_off_ends_the_wait(sk, serve):
    seen = []
    url = serve(lambda request: seen.append(request) or (429, b"", {"Retry-After": "86400"}))
    assert "rate limit" in sk.refuses("list", url)
    assert len(seen) == 1


def self_signed():
    key = ec.generate_private_key(ec.SECP256R1())
    name, now = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")]), datetime.now(UTC)
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1)
    )
    builder = builder.add_extension(
        x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return builder.sign(key, hashes.SHA256()).public_bytes(pem).decode(), private.decode()


def test_a_private_ca_and_a_client_certificate(sk, serve):
    certificate, key = self_signed()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=certificate)
    context.load_cert_chain(sk.write("server.pem", certificate + key))
    context.verify_mode = ssl.CERT_REQUIRED
    url = serve(lambda _: (200, BEFORE), context)
    assert "private CA" in sk.refuses("list", url)
    sk.env["TF_HTTP_CLIENT_CA_CERTIFICATE_PEM"] = certificate
    sk.refuses("list", url)
    sk.env |= {"TF_HTTP_CLIENT_CERTIFICATE_PEM": certificate, "TF_HTTP_CLIENT_PRIVATE_KEY_PEM": key}
    assert len(sk.addresses(url)) == 11
