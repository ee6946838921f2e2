"""What is particular to Azure."""

import base64
import json
from datetime import UTC, datetime, timedelta

import pytest
from azure.storage.blob import ContentSettings, generate_container_sas

from lab import azurite
from lab.azurite import ACCOUNT, KEY, OIDC_TOKEN, SECRET
from lab.states import BEFORE, REKEY_PLAYBOOK, with_serial
from lab.terraform import Terraform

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


def test_every_request_asks_for_terraforms_api_version(sk, proxied):
    place, proxy = proxied("azure")
    place.put(BEFORE)
    sk(*APPLY, f"{place.location}?snapshot=true")
    sk("versions", place.location)
    assert {request.headers["x-ms-version"] for request in proxy.requests} == {"2023-11-03"}


@pytest.mark.parametrize(
    ("variable", "switch"),
    [
        ("AZURESUBSCRIPTION_SERVICE_CONNECTION_ID", "ARM_USE_OIDC"),
        ("ARM_MSI_ENDPOINT", "ARM_USE_MSI"),
    ],
)
def test_a_way_to_sign_in_that_is_not_used_causes_no_fallback(sk, place, variable, switch):
    config = {"storage_account_name": ACCOUNT, "container_name": place.container.name}
    pointer = {"backend": {"type": "azurerm", "config": {**config, "key": place.name}}}
    sk.write(".terraform/terraform.tfstate", json.dumps(pointer))
    sk.env[variable] = "http://127.0.0.1:1"
    assert sk(*APPLY, ".", env={switch: "true"}).stderr == ""
    entra = ENTRA | {"ARM_USE_AZUREAD": "true"}
    assert sk.one("list", env=entra | {"ARM_CLIENT_SECRET": SECRET})["location"] == place.location
    in_use = entra | {switch: "true", "STATEKIT_BINARY": "absent"}
    assert "so it uses `state pull`" in sk.refuses("list", env=in_use)
    assert f"{variable} is set" in sk.refuses("list", place.location, env=in_use)


def test_an_account_in_a_dns_zone_is_found_as_terraform_finds_it(sk, container, routes):
    place, cloud = container.place(), container.cloud
    routes[azurite.ZONE_HOST], cloud.blob_host = routes.pop(azurite.HOST), azurite.ZONE_HOST
    sk.env |= ENTRA | {"ARM_CLIENT_SECRET": SECRET, "ARM_SUBSCRIPTION_ID": "subscription"}
    Terraform(sk, "1.15").write(place.backend_block("1.15", 'resource_group_name = "group"')).init()
    place.put(BEFORE)
    sk("backup")
    listing = f"{place.location}?resource_group_name=group"
    looking_up = {"ARM_ACCESS_KEY": KEY, "ARM_USE_DNS_ZONE_ENDPOINT": "true"}
    sk(*APPLY, listing, env=looking_up)
    assert len(sk.one("history", place.location)["runs"]) == 2
    assert "resource_group_name" in sk.refuses("list", place.location, env=looking_up)
    routes[azurite.HOST], cloud.may_read_account = routes.pop(azurite.ZONE_HOST), False
    assert "too low to look up" in sk.refuses("list", listing, env=looking_up)
    sk("list", listing)


def test_each_environment_leads_to_its_cloud(sk, place, routes):
    url, government = routes.pop(azurite.HOST), azurite.GOVERNMENT_HOST
    hosts = {"canary": azurite.PUBLIC_HOST, "dod": government, "usgovernmentl5": government}
    for name, host in hosts.items():
        routes.clear()
        routes[host] = url
        sk("list", place.location, env={"ARM_METADATA_HOST": None, "ARM_ENVIRONMENT": name})
