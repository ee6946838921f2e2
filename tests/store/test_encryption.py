"""A snapshot is protected no less than its state."""

import base64
import hashlib
import json
import re
import stat
import sys
from pathlib import Path

import pytest
import zstandard

from lab.gcs import BUCKET
from lab.places import Bucket
from lab.shell import ROOT
from lab.states import BEFORE, corpus, holding, ids, same_but_for_serial

KEY, OTHER_KEY = (base64.b64encode(bytes([n]) * 32).decode() for n in (251, 7))
ARN = "arn:aws:kms:us-east-1:123456789012:key/0a1b2c3d-0000-4000-8000-00000000000a"
KMS = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": ARN}
GOOGLE_KEY = "projects/p/locations/us/keyRings/r/cryptoKeys/k"
RM = ("rm", "t.a", "--yes", "-s")


@pytest.fixture
def keyed(bucket):
    place = bucket.place()
    place.put(holding(1, "a b"), **KMS)
    return place


@pytest.fixture
def home(sk, default_store):
    return Path(sk.env["HOME"])


def blobs(store):
    return sorted(store.glob("blobs/*"))


def keys_in(bucket, prefix):
    heads = (bucket.s3.head_object(Bucket=bucket.name, Key=key) for key in bucket.keys(prefix))
    return [head.get("SSEKMSKeyId") for head in heads]


@pytest.mark.slow
def test_the_default_store_makes_a_key_once_and_encrypts_under_it(sk, keyed, home):
    key, store = home / ".config/statekit/store.key", home / ".local/state/statekit"
    sk("backup", sk.write("plain.tfstate", BEFORE))
    sk(*RM, keyed.location, "--dry-run")
    assert not key.exists()
    assert str(key) in sk("backup", keyed.location).stderr
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    done = sk(*RM, keyed.location)
    assert "store.key" not in done.text
    assert sorted(blob.suffix for blob in blobs(store)) == [".fernet", ".fernet", ".zst"]
    assert all(row["encrypted"] for row in sk.one("snapshots", "list", keyed.location)["snapshots"])
    sk("rollback", "--yes", "-s", keyed.location)
    assert set(ids(keyed.get())) == {"t.a", "t.b"}
    assert key.read_text().strip() not in "".join(f.read_text() for f in store.rglob("*.json"))


@pytest.mark.slow
def test_a_lost_key_is_named_and_never_made_anew(sk, keyed, home):
    run = sk.json("backup", keyed.location)["run"]
    key = home / ".config/statekit/store.key"
    kept, _ = key.read_text(), key.unlink()
    for command in (("backup", keyed.location), (*RM, keyed.location), ("snapshots", "verify")):
        said = sk.refuses(*command)
        assert "missing-key" in said
        assert "damaged" not in said
    assert not key.exists()
    sk("rollback", run, "--yes", env={"STATEKIT_STORE_KEY": kept})


@pytest.mark.slow
def test_a_store_that_would_hold_it_in_clear_is_refused(sk, keyed):
    before = keyed.get()
    for command in (("backup",), RM, (*RM[:-1], "--dry-run", "-s")):
        assert "would hold it in clear" in sk.refuses(*command, keyed.location)
    assert (keyed.get(), blobs(sk.store), keyed.is_locked()) == (before, [], False)
    sk("plan", sk.playbook("remove: {address: t.a}"), "-s", keyed.location)
    said = sk(*RM, keyed.location, "--allow-plaintext").stdout
    sk(*said.partition("To undo: statekit ")[2].split(), "--yes")
    assert same_but_for_serial(keyed.get(), before)


@pytest.mark.slow
def test_a_store_on_the_same_service_uses_the_states_key_unless_it_has_its_own(sk, bucket, keyed):
    bucket.place("plain.tfstate").put(BEFORE)
    sk("backup", f"s3://{bucket.name}/", "--store", f"s3://{bucket.name}/a/")
    assert sorted(keys_in(bucket, "a/blobs/"), key=str) == [None, ARN]
    sk(*RM, keyed.location, "--store", f"s3://{bucket.name}/b/?kms_key_id=alias/store")
    assert keys_in(bucket, "b/blobs/") == ["alias/store"] * 2


@pytest.mark.slow
def test_a_store_in_another_region_needs_a_key_of_its_own(sk, bucket, keyed):
    name = f"{bucket.name}-far"
    bucket.s3.create_bucket(
        Bucket=name, CreateBucketConfiguration={"LocationConstraint": "eu-west-1"}
    )
    backup = ("backup", keyed.location, "--store", f"s3://{name}/store/")
    assert "would hold it in clear" in sk.refuses(*backup)
    rule = {
        "ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": "k"}
    }
    bucket.s3.put_bucket_encryption(
        Bucket=name, ServerSideEncryptionConfiguration={"Rules": [rule]}
    )
    sk(*backup)


@pytest.mark.slow
def test_a_snapshot_from_before_the_key_is_stored_again_under_it(sk, bucket):
    place, store = bucket.place(), ("--store", f"s3://{bucket.name}/store/")
    for options, expected in (({}, None), (KMS, ARN)):
        place.put(BEFORE, **options)
        sk("backup", place.location, *store)
        assert keys_in(bucket, "store/blobs/") == [expected]


@pytest.mark.slow
def test_a_state_that_is_gone_comes_back_under_its_key(sk, bucket, keyed, home):
    run = sk.json("backup", f"s3://{bucket.name}/?{keyed.query}")["run"]
    bucket.s3.delete_object(**keyed.at)
    sk("rollback", run, "--yes")
    assert keys_in(bucket, "") == [ARN]
    new = Bucket(bucket.url, has_table=False)
    restore = ("copy", f"s3://{bucket.name}/", "--from-backup", "--yes")
    sk(*restore, f"s3://{new.name}/?use_lockfile=true")
    assert keys_in(new, "") == [ARN]
    assert "--allow-plaintext" in sk.refuses(*restore, "folder/")
    assert {blob.suffix for blob in blobs(home / ".local/state/statekit")} == {".fernet"}


@pytest.mark.slow
def test_a_copy_of_a_live_state_does_not_go_to_a_bucket_with_no_key(sk, bucket, keyed, home):
    copy = ("copy", keyed.location, "--yes")
    assert "--allow-plaintext" in sk.refuses(*copy, bucket.place("new.tfstate").location)
    sk(*copy, bucket.place("new.tfstate").location + "&kms_key_id=alias/new")
    assert {blob.suffix for blob in blobs(home / ".local/state/statekit")} == {".fernet"}


def test_on_google_cloud_the_store_uses_the_states_kms_key_or_customers_key(sk, google):
    place, sk.env["STATEKIT_STORE"] = google.place(), f"gs://{BUCKET}/store/"

    def stored(field):
        return [each.get(field) for each in google.versions if "/blobs/" in each["name"]]

    place.put(
        holding(1, "a"), kmsKeyName=f"{GOOGLE_KEY.replace('/us/', '/asia/')}/cryptoKeyVersions/1"
    )
    assert "would hold it in clear" in sk.refuses("backup", place.location)
    place.put(holding(1, "a"), kmsKeyName=f"{GOOGLE_KEY}/cryptoKeyVersions/1")
    sk("backup", place.location)
    assert stored("kmsKeyName") == [f"{GOOGLE_KEY}/cryptoKeyVersions/1"]
    digest = base64.b64encode(hashlib.sha256(base64.b64decode(KEY)).digest()).decode()
    place.put(holding(2, "a b"), customerEncryption={"keySha256": digest})
    run = sk.json("backup", place.location, env={"GOOGLE_ENCRYPTION_KEY": KEY})["run"]
    assert stored("customerEncryption")[-1]["keySha256"] == digest
    google.delete(place.name)
    assert "would now be written in clear" in sk.refuses("rollback", run, "--yes")
    sk("rollback", run, "--yes", env={"GOOGLE_ENCRYPTION_KEY": KEY})
    assert google.find(place.name)["customerEncryption"]["keySha256"] == digest


def test_the_variable_encrypts_every_snapshot_and_old_ones_stay_readable(sk, estate):
    estate.create(a="x y z")
    old = estate.back_up("a")
    sk.env["STATEKIT_STORE_KEY"] = KEY
    estate.forget("a", "x")
    sk.env["STATEKIT_STORE_KEY"] = f"{OTHER_KEY},{KEY}"
    estate.forget("a", "y")
    assert [blob.suffix for blob in blobs(sk.store)].count(".zst") == 1
    sk("snapshots", "verify")
    estate.run("rollback", old)
    assert estate.holds("a") == ["x y z"]
    sk("snapshots", "prune", "--keep-last", "1", "--yes")
    assert len(blobs(sk.store)) == 2
    sk("snapshots", "verify")


def test_a_wrong_key_is_not_taken_for_damage_nor_damage_for_a_wrong_key(sk, sample):
    sk.env["STATEKIT_STORE_KEY"] = KEY
    pull = ("pull", f"snapshot:{sk.one('backup')['snapshot']}")
    for key in (OTHER_KEY, None):
        for command in (pull, ("snapshots", "verify"), ("snapshots", "verify", "--max-age", "1h")):
            said = sk.refuses(*command, env={"STATEKIT_STORE_KEY": key})
            assert "encrypted under the key" in said
            assert "damaged" not in said
    (blob,) = blobs(sk.store)
    blob.write_bytes(blob.read_bytes()[:-9])
    assert "damaged" in sk.refuses(*pull)


@pytest.mark.parametrize("key", ["", " ", "LEAK-a-passphrase", KEY[:-8], "é" * 44])
def test_a_key_that_is_not_one_is_refused_and_not_shown(sk, sample, key):
    said = sk.refuses("backup", env={"STATEKIT_STORE_KEY": key})
    assert "STATEKIT_STORE_KEY" in said
    assert not key.strip() or key not in said
    assert not blobs(sk.store)


def test_what_opentofu_encrypted_is_stored_as_it_is(sk):
    data = sk.write("terraform.tfstate", corpus("v4-tofu-encrypted")).read_bytes()
    sk("backup", env={"STATEKIT_STORE_KEY": KEY})
    (blob,) = blobs(sk.store)
    assert zstandard.decompress(blob.read_bytes()) == data


def test_the_manuals_way_to_open_a_snapshot_without_statekit(sk, sample):
    sk("backup", env={"STATEKIT_STORE_KEY": KEY})
    (blob,) = blobs(sk.store)
    page = (ROOT / "docs/backups.md").read_text()
    script = sk.write("open.py", re.search(r"```python\n(# open_snapshot.*?)```", page, re.S)[1])
    assert "statekit" not in re.findall(r"(?:import|from) (\w+)", script.read_text())
    opened = sk.run(sys.executable, script, blob, env={"STATEKIT_STORE_KEY": f"{OTHER_KEY},{KEY}"})
    assert json.loads(opened.stdout) == json.loads(BEFORE)


@pytest.mark.slow
def test_a_damaged_upload_with_no_key_does_not_take_the_key_from_a_restore(sk, bucket, keyed, home):
    run = sk.json("backup", keyed.location)["run"]
    keyed.put(b"{")
    sk("rollback", run, "--yes")
    assert keys_in(bucket, "") == [ARN]
    assert {blob.suffix for blob in blobs(home / ".local/state/statekit")} == {".fernet"}


@pytest.mark.slow
def test_a_keyed_snapshot_goes_to_no_place_without_a_key(sk, bucket, keyed, gitlab, home):
    snapshot = sk.one("backup", keyed.location)["snapshot"]
    plain = sk.write("plain.tfstate", holding(1, "a"))
    assert "plaintext" in sk.refuses("rollback", snapshot, "-s", plain, "--yes")
    assert "plaintext" in sk.refuses(
        "copy", keyed.location, gitlab.place().location, "--from-backup", "--yes"
    )
    other = Bucket(bucket.url)
    rule = {
        "ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": "k"}
    }
    other.s3.put_bucket_encryption(
        Bucket=other.name, ServerSideEncryptionConfiguration={"Rules": [rule]}
    )
    sk("copy", keyed.location, other.place().location, "--move", "--yes")
    assert "plaintext" in sk.refuses(
        "copy", other.place().location, "out.tfstate", "--from-backup", "--yes"
    )
