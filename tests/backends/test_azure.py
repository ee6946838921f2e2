"""What is particular to Azure."""

import base64
from datetime import UTC, datetime, timedelta

import pytest
from azure.storage.blob import ContentSettings, generate_container_sas

from lab.azurite import ACCOUNT, KEY, OIDC_TOKEN, SECRET
from lab.states import BEFORE, REKEY_PLAYBOOK, with_serial

pytestmark = pytest.mark.slow
APPLY = "apply", REKEY_PLAYBOOK, "--yes", "-s"
ENTRA = {"ARM_ACCESS_KEY": None, "ARM_TENANT_ID": "lab", "ARM_CLIENT_ID": "client"}


@pytest.fixture
def place(container):
    place = container.place()
    place.put(BEFORE)
    return place


def sas(place, permission, days=1):
    expiry = datetime.now(UTC) + timedelta(days)
    token = generate_container_sas(
        ACCOUNT, place.container.name, KEY, permission=permission, expiry=expiry
    )
    return {"ARM_ACCESS_KEY": None, "ARM_SAS_TOKEN": token}


def test_a_write_keeps_metadata_and_tags_and_takes_the_snapshot_that_is_asked_for(sk, container):
    place, settings = container.place(), ContentSettings("text/x-state", cache_control="no-store")
    place.put(BEFORE, metadata={"owner": "shop"}, tags={"tier": "1"}, content_settings=settings)
    sk(*APPLY, f"{place.location}?snapshot=true")
    found = place.blob.get_blob_properties()
    assert (found.metadata, place.blob.get_blob_tags()) == ({"owner": "shop"}, {"tier": "1"})
    assert (found.content_settings.content_type, found.content_settings.cache_control) == (
        "text/x-state",
        "no-store",
    )
    assert len(sk.one("versions", place.location)["versions"]) == 2


def test_each_way_in_works_and_the_key_comes_first(sk, place):
    sk("list", place.location, env={"ARM_SAS_TOKEN": "sig=wrong"})
    sk(*APPLY, place.location, env=sas(place, "rwl"))
    for env in (
        {"ARM_CLIENT_SECRET": SECRET},
        {"ARM_CLIENT_SECRET_FILE_PATH": sk.write("secret", f"{SECRET}\r\n")},
        {"ARM_USE_OIDC": "true", "ARM_OIDC_TOKEN": OIDC_TOKEN},
    ):
        sk("list", f"{place.location}?use_azuread_auth=true", env=ENTRA | env)
    listing = ENTRA | {"ARM_CLIENT_SECRET": SECRET, "ARM_SUBSCRIPTION_ID": "subscription"}
    sk("list", location := f"{place.location}?resource_group_name=group", env=listing)
    place.container.cloud.may_list_keys = False
    assert "too low to list the account's keys" in sk.refuses("list", location, env=listing)


def test_each_refusal_says_which_it_is(sk, place):
    entra = ENTRA | {"ARM_USE_AZUREAD": "true"}
    for env, expected in [
        ({"ARM_ACCESS_KEY": base64.b64encode(b"wrong").decode()}, "credentials"),
        ({"ARM_ACCESS_KEY": "LEAK!x"}, "not base64"),
        ({"ARM_ACCESS_KEY": None}, "no way into the storage account"),
        (sas(place, "rwl", days=-1), "credentials"),
        (sas(place, "rl"), "role is too low"),
        (
            entra | {"ARM_CLIENT_SECRET": "LEAK-old"},
            "the client secret: it is wrong or has expired",
        ),
        (entra, "no Azure credentials were found"),
    ]:
        said = sk.refuses(*APPLY, place.location, env=env)
        assert (expected in said, "LEAK" in said, "sig=" in said) == (True, False, False), said
    missing = place.location.replace(place.container.name, "absent")
    assert "the container does not exist" in sk.refuses("list", missing)
    assert "the container does not exist" in sk.refuses("copy", place.location, missing, "--yes")
    assert (place.get(), place.is_locked()) == (BEFORE, False)


def test_the_lease_decides_and_not_its_record(sk, place):
    place.blob.acquire_lease(-1)
    assert "no record of who holds it" in sk.refuses(*APPLY, place.location, code=3)
    place.break_lease()
    place.lock()
    place.break_lease()
    sk(*APPLY, place.location)
    assert place.is_consistent()


def test_a_write_under_our_own_lease_is_not_overwritten(sk, place):
    with sk.at_prompt("apply", REKEY_PLAYBOOK, "-s", place.location, code=1) as asking:
        metadata = place.blob.get_blob_properties().metadata
        record = base64.b64decode(metadata["terraformlockid"]).decode()
        lease = record.split('"')[3]
        place.blob.upload_blob(
            with_serial(BEFORE, 50), overwrite=True, lease=lease, metadata=metadata
        )
    assert "without the lock" in asking.text
    assert place.get() == with_serial(BEFORE, 50)


def test_a_lease_whose_record_is_denied_is_given_back(sk, proxied):
    place, proxy = proxied("azure")
    place.put(BEFORE)
    proxy.reset(lambda _, request: (403, b"") if "comp=metadata" in request.path else None)
    assert "role is too low" in sk.refuses(*APPLY, place.location)
    assert not place.is_locked()
