"""What is particular to GitLab and to the HTTP backend."""

import ssl
import threading
from urllib.parse import unquote

import pytest

from lab.gitlab import DEVELOPER, JOB, MAINTAINER
from lab.states import BEFORE, corpus, serial_of
from lab.tls import self_signed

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


def test_a_gitlab_token_goes_only_to_its_own_server(sk, proxied):
    place, proxy = proxied("gitlab")
    place.put(BEFORE)
    server, elsewhere = sk.env["GITLAB_HOST"], "http://127.0.0.1:1"
    as_a_job = {"GITLAB_TOKEN": None, "CI_JOB_TOKEN": JOB}
    for env in (
        {"GITLAB_HOST": elsewhere},
        {"GITLAB_HOST": elsewhere, "CI_SERVER_URL": server},
        {"GITLAB_HOST": server.removeprefix("http://")},  # That means HTTPS.
        {"GITLAB_HOST": None},
    ):
        for location in (place.location, place.location.removesuffix("app")):
            assert f"set GITLAB_HOST={server}" in sk.refuses("list", location, env=env)
    sk.refuses("list", place.location, env=as_a_job | {"CI_SERVER_URL": elsewhere})
    sent = {name.lower() for request in proxy.requests for name in request.headers}
    assert sent & {"host", "authorization", "private-token"} == {"host"}
    sk("list", place.location, env={"GITLAB_HOST": None, "CI_SERVER_URL": f"{server}/"})
    sk("list", place.location, env=as_a_job | {"GITLAB_HOST": elsewhere, "CI_SERVER_URL": server})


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


@pytest.mark.parametrize("shown", [dict, lambda lock: {"ID": lock["ID"]}], ids=["all", "id"])
def test_recover_unlocks_with_the_record_that_locked(sk, place_of, shown):
    place = place_of("http")
    place.server.shown = shown
    place.put(BEFORE)
    with sk.at_prompt("rm", "random_id.single", "-s", place.location, code=-9) as asking:
        asking.kill()
    assert place.is_locked()
    sk("recover", "--yes")
    assert not place.is_locked()


def test_an_unlock_that_the_server_refuses_is_reported(sk, place_of, serve):
    place = place_of("http")
    place.put(BEFORE)
    refusing = serve(lambda _: (409, b""))
    said = sk(*REMOVE, place.location, env={"TF_HTTP_UNLOCK_ADDRESS": refusing}, code=4).stderr
    assert f"to free the lock {place.server.lock['ID']}" in said


def test_a_project_by_number_is_listed_and_examined_with_a_username_and_a_token(sk, gitlab):
    (place := gitlab.place()).put(BEFORE)
    place.lock()
    sk.env |= {"GITLAB_TOKEN": None, "TF_HTTP_USERNAME": "me", "TF_HTTP_PASSWORD": MAINTAINER}
    found = sk.one("doctor", place.location.removesuffix("app"))
    assert [each["code"] for each in found["findings"]] == ["locked"]


def test_the_versions_of_a_name_with_a_dot_are_found_or_the_limit_is_stated(sk, gitlab):
    (place := gitlab.place("app.prod")).put(BEFORE)
    assert len(sk.one("versions", place.location)["versions"]) == 1
    gitlab.as_routed = unquote
    assert "name has a dot" in sk.refuses("versions", place.location)
    assert "name has a dot" in sk.refuses("pull", f"{place.location}?version={serial_of(BEFORE)}")
