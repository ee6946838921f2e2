"""Stores that are only compatible with S3. The contract suite runs on each of them too."""

import base64
import hashlib
import shlex

import pytest

from lab.quirks import ceph, refusal
from lab.states import BEFORE, serial_of, with_serial
from lab.terraform import Terraform

pytestmark = pytest.mark.slow
REMOVE = ("rm", "random_id.single", "--yes", "-s")


@pytest.mark.parametrize("skips", [False, True])
def test_a_put_has_a_plain_body_and_a_checksum_computed_beforehand(sk, place_of, skips):
    place = place_of("https")
    place.put(BEFORE)
    store = f"s3://{place.bucket.name}/store/?skip_s3_checksum={skips}"
    sk(*REMOVE, f"{place.location}&skip_s3_checksum={skips}", "--store", store)
    puts = [request for request in place.proxy.requests if request.command == "PUT"]
    assert place.get() in [put.body for put in puts]
    for put in puts:
        sums = {k.lower(): v for k, v in put.headers.items() if k.lower().startswith("x-amz-check")}
        expected = base64.b64encode(hashlib.sha256(put.body).digest()).decode()
        assert sums == ({} if skips else {"x-amz-checksum-sha256": expected})
        assert "Expect" not in put.headers


@pytest.mark.parametrize("kind", ["ceph", "backblaze", "r2"])
def test_a_write_without_its_condition_says_so(sk, place_of, kind):
    place = place_of(kind)
    place.put(BEFORE)
    said = sk(*REMOVE, place.location, "--store", f"s3://{place.bucket.name}/store/").stderr
    assert ("refuses conditional writes" in said) == (kind != "r2")
    assert serial_of(place.get()) == serial_of(BEFORE) + 1


@pytest.mark.parametrize("kind", ["ceph", "backblaze"])
def test_a_store_that_refuses_conditions_spares_a_rivals_write(sk, place_of, kind):
    place = place_of(kind)
    place.put(BEFORE)
    with sk.at_prompt("rm", "random_id.single", "-s", place.location, code=1) as asking:
        place.put(theirs := with_serial(BEFORE, 50))
    assert "someone wrote the state meanwhile" in asking.text
    assert (place.get(), place.is_locked()) == (theirs, False)


def test_a_lock_file_on_a_store_without_conditions_is_refused_by_name(sk, place_of):
    place = place_of("backblaze")
    place.put(BEFORE)
    assert "need conditional writes" in sk.refuses(*REMOVE, f"{place.location}&use_lockfile=true")
    assert (place.get(), place.is_locked()) == (BEFORE, False)


@pytest.mark.parametrize(
    "reply", [(204, b""), refusal(403, "AccessDenied")], ids=["kept", "denied"]
)
def test_a_lock_that_stays_is_reported_with_the_command_that_frees_it(sk, place_of, reply):
    place = place_of("ceph")
    place.put(BEFORE)
    place.proxy.reset(lambda _, r: ceph(r) or (reply if r.command == "DELETE" else None))
    said = sk(*REMOVE, place.location, "--store", "my store", code=4).stderr
    assert "lock may still be held" in said
    assert place.is_locked()
    place.proxy.reset(lambda _, request: ceph(request))
    sk(*shlex.split(said.split("`")[-2])[1:], "--yes")
    assert not place.is_locked()


@pytest.mark.usefixtures("default_store")
def test_a_key_without_encrypt_is_ignored_in_a_block_and_used_in_a_url(sk, bucket):
    place, key = bucket.place(), "alias/state"
    block = place.backend_block("1.15").replace("    region", f'    kms_key_id = "{key}"\n region')
    Terraform(sk, "1.15").write(block).init()

    def key_after(location, **old):
        place.put(BEFORE, **old)
        sk(*REMOVE, location)
        return place.s3.head_object(**place.at).get("SSEKMSKeyId")

    assert key_after(".") is None
    assert key_after(".", ServerSideEncryption="aws:kms", SSEKMSKeyId="old") == "old"
    assert key_after(f"{place.location}&kms_key_id={key}") == key


def test_an_archived_version_is_listed_as_such(sk, proxied):
    place, proxy = proxied("s3")
    place.put(with_serial(BEFORE, 1))
    old = place.s3.head_object(**place.at)["VersionId"]
    place.put(with_serial(BEFORE, 2))
    proxy.reset(lambda _, r: refusal(403, "InvalidObjectState") if old in r.path else None)
    rows = sk.one("versions", place.location)["versions"]
    assert [(r.get("serial"), r.get("archived"), r["size"] > 0) for r in rows] == [
        (2, None, True),
        (None, True, True),
    ]
    assert "archived" in sk.refuses("rollback", "-s", place.location, "--to-version", old, "--yes")


def test_a_denied_listing_of_workspaces_fails_a_search(sk, proxied):
    place, proxy = proxied("lockfile")
    place.put(BEFORE)
    block = place.backend_block("1.15").replace(place.bucket.url, sk.env["AWS_ENDPOINT_URL"])
    proxy.reset(lambda _, r: refusal(403, "AccessDenied") if "prefix=env" in r.path else None)
    Terraform(sk, "1.15", "app").write(block).init()
    known, others = sk.json("backup", "--recursive", code=4)["states"]
    assert (known["status"], others["findings"][0]["code"]) == ("ok", "search-incomplete")
    assert "listing env:/ is denied" in others["findings"][0]["message"]
    assert "Stored snapshot" in sk("backup", "--recursive", "--exclude", "app?workspace=*").stdout
