"""What is particular to Google Cloud Storage."""

import base64
import json

import pytest

from lab.faults import Proxy
from lab.gcs import REFRESH_TOKEN, VIEWER
from lab.states import BEFORE, REKEY_PLAYBOOK, with_serial
from lab.terraform import Terraform

APPLY = "apply", REKEY_PLAYBOOK, "--yes", "-s"
KEY, OTHER_KEY = (base64.b64encode(letter * 32).decode() for letter in (b"k", b"o"))
UNIVERSES = "GOOGLE_CLOUD_UNIVERSE_DOMAIN", "GOOGLE_BACKEND_UNIVERSE_DOMAIN"
POINTER = {"type": "gcs", "config": {"bucket": "shop-state", "prefix": "app"}}


@pytest.fixture
def place(google):
    place = google.place()
    place.put(BEFORE)
    return place


@pytest.mark.slow
@pytest.mark.usefixtures("default_store")
def test_a_customers_key_is_needed_and_kept(sk, google):
    place, text = google.place(), 'resource "terraform_data" "%s" {}'
    sk.write("key", f"{KEY}\n")
    tf = Terraform(sk, "1.15").write(
        place.backend_block("1.15", 'encryption_key = "key"'), "backend.tf"
    )
    tf.write(text % "a").init().apply().write(text % "b")
    sk("mv", "terraform_data.a", "terraform_data.b", "--yes")
    assert tf.plan() == 0
    assert "a key that is not set" in sk.refuses("list", place.location)
    assert "another key" in sk.refuses(
        "list", place.location, env={"GOOGLE_ENCRYPTION_KEY": OTHER_KEY}
    )


def test_a_write_keeps_the_kms_key_and_the_metadata(sk, google, place):
    fields = {
        "kmsKeyName": "projects/p/locations/us/keyRings/r/cryptoKeys/k/cryptoKeyVersions/1",
        "metadata": {"owner": "shop"},
    }
    place.put(BEFORE, **fields)
    sk(*APPLY, place.location, env={"STATEKIT_STORE": None})
    assert place.get() != BEFORE
    assert fields.items() <= google.find(place.name).items()


def user(refresh_token):
    names = {"client_id": "client", "client_secret": "LEAK", "refresh_token": refresh_token}
    return json.dumps({"type": "authorized_user", **names})


def test_credentials_come_in_terraforms_order(sk, google, place, routes, serve, authority):
    url = serve(google, authority.for_servers)
    routes |= dict.fromkeys(("oauth2.googleapis.com", "iamcredentials.googleapis.com"), url)
    good, expired = user(REFRESH_TOKEN), user("LEAK-expired")
    sk("list", place.location, env={"GOOGLE_CREDENTIALS": expired})
    sk(*APPLY, place.location, env={"GOOGLE_IMPERSONATE_SERVICE_ACCOUNT": "deploy@lab.test"})
    sk.env["GOOGLE_OAUTH_ACCESS_TOKEN"] = None
    sk(
        "list",
        place.location,
        env={"GOOGLE_BACKEND_CREDENTIALS": good, "GOOGLE_CREDENTIALS": expired},
    )
    for credentials, expected in (
        (expired, "wrong or have expired"),
        ("LEAK", "neither valid JSON"),
    ):
        said = sk.refuses("list", place.location, env={"GOOGLE_CREDENTIALS": credentials})
        assert (expected in said, "LEAK" in said) == (True, False), said
    sk.write("../home/.config/gcloud/application_default_credentials.json", good)
    sk("list", place.location)


def test_each_refusal_says_which_it_is(sk, place):
    for token, expected in (("LEAK-old", "wrong or have expired"), (VIEWER, "role is too low")):
        assert expected in sk.refuses(
            *APPLY, place.location, env={"GOOGLE_OAUTH_ACCESS_TOKEN": token}
        )
    assert "the bucket absent does not exist" in sk.refuses("list", "gs://absent/default.tfstate")
    assert (place.get(), place.is_locked()) == (BEFORE, False)


def test_a_rival_that_writes_between_our_read_and_our_write_is_not_overwritten(sk, proxied):
    place, proxy = proxied("gcs")
    place.put(BEFORE)

    def write_first(number, request):
        if request.command == "POST" and b'"resources"' in request.body:
            place.put(with_serial(BEFORE, 50))

    proxy.reset(write_first)
    assert "without the lock" in sk.refuses(*APPLY, place.location)
    assert (place.get(), place.is_locked()) == (with_serial(BEFORE, 50), False)


def test_an_exported_key_reaches_neither_a_plain_state_nor_the_store(sk, google, place):
    env = {"GOOGLE_ENCRYPTION_KEY": KEY, "STATEKIT_STORE": "gs://shop-state/statekit/"}
    sk(*APPLY, place.location, env=env)
    assert not any("customerEncryption" in fields for fields in google.versions)


def test_a_write_takes_the_buckets_storage_class(sk, google, place):
    place.put(BEFORE, storageClass="ARCHIVE")
    sk(*APPLY, place.location)
    assert google.find(place.name)["storageClass"] == "STANDARD"


@pytest.mark.slow
@pytest.mark.parametrize("form", ["https://{}/storage/v1/b", "{}"])
def test_each_form_of_endpoint_leads_where_it_leads_terraform(sk, google, serve, authority, form):
    host = serve(google, authority.for_servers).removeprefix("https://")
    sk.env["GOOGLE_STORAGE_CUSTOM_ENDPOINT"] = form.format(host)
    tf = Terraform(sk, "1.15").write(google.place().backend_block("1.15"), "backend.tf").init()
    assert google.place().get()
    sk("copy", sk.write("source", BEFORE), ".", "--yes", "--force")
    assert "random_id.single" in tf("state", "list").stdout


@pytest.mark.parametrize("variable", ["STORAGE_EMULATOR_HOST", *UNIVERSES])
def test_a_variable_that_sends_terraform_elsewhere_never_leads_to_google(
    sk, google, place, routes, serve, authority, variable
):
    routes["storage.googleapis.com"] = serve(at_google := Proxy(place.url), authority.for_servers)
    sk.env["GOOGLE_STORAGE_CUSTOM_ENDPOINT"] = None
    run = sk.json(*APPLY, place.location, env=dict.fromkeys(UNIVERSES, "googleapis.com"))["run"]
    assert at_google.requests
    at_google.reset()
    sk.env[variable] = place.url if variable == "STORAGE_EMULATOR_HOST" else "lab.test"
    for command in (
        (*APPLY, place.location),
        ("list", "gs://shop-state/"),
        ("rollback", run, "--yes"),
        ("backup", sk.write("local", BEFORE), "--store", "gs://shop-state/statekit/"),
    ):
        assert f"{variable} is set" in sk.refuses(*command)
    sk.write("app/.terraform/terraform.tfstate", json.dumps({"backend": POINTER}))
    said = sk.refuses("list", "app", "--binary", "absent")
    assert ("so it uses `state pull`" in said, at_google.requests) == (True, [])
