"""What is particular to S3, as a backend and as a store."""

import base64
import threading

import pytest

from lab.quirks import refusal
from lab.states import BEFORE, REKEY_PLAYBOOK, corpus, same_but_for_serial, serial_of, with_serial

pytestmark = pytest.mark.slow
REMOVE = ("rm", "random_id.single", "--yes", "-s")


def state_puts(proxy):
    return [r.headers for r in proxy.requests if r.command == "PUT" and r.path.endswith(".tfstate")]


def test_a_state_with_no_lock_needs_allow_unlocked(sk, bucket):
    place = bucket.place(table=False, lock_file=False)
    place.put(BEFORE)
    assert "--allow-unlocked" in sk.refuses(*REMOVE, place.location)
    assert "rollback" in (undo := sk(*REMOVE, place.location, "--allow-unlocked").stdout)
    assert undo.endswith("--allow-unlocked\n")


@pytest.mark.parametrize(
    "old",
    [
        {"ServerSideEncryption": "AES256"},
        {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "key-1"},
    ],
)
@pytest.mark.usefixtures("default_store")
def test_a_write_keeps_encryption_that_the_location_does_not_mention(sk, bucket, old):
    place = bucket.place()
    place.put(BEFORE, **old)
    said = sk(*REMOVE, f"{place.location}&encrypt=true").stderr
    assert old.items() <= place.s3.head_object(**place.at).items()
    assert ("made the key" in said) == ("SSEKMSKeyId" in old)


@pytest.mark.usefixtures("default_store")
def test_options_reach_the_request(sk, proxied):
    place, proxy = proxied("s3")
    place.put(BEFORE)
    key = base64.b64encode(b"k" * 32).decode()
    sk(
        *REMOVE,
        f"{place.location}&encrypt=true&acl=bucket-owner-full-control",
        env={"AWS_SSE_CUSTOMER_KEY": key},
    )
    sk("rollback", "--yes", "-s", f"{place.location}&encrypt=true&kms_key_id=key-2")
    first, second = state_puts(proxy)
    assert first["x-amz-server-side-encryption-customer-key"] == key
    assert first["x-amz-acl"] == "bucket-owner-full-control"
    assert first["If-Match"]
    assert second["x-amz-server-side-encryption-aws-kms-key-id"] == "key-2"


def test_a_real_server_needs_the_customers_key_before_and_after(sk, place_of):
    place = place_of("seaweedfs")
    customer = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": b"k" * 32}
    place.put(BEFORE, **customer)
    assert "AWS_SSE_CUSTOMER_KEY" in sk.refuses("list", place.location)
    with_key = {"AWS_SSE_CUSTOMER_KEY": base64.b64encode(b"k" * 32).decode()}
    sk.env["STATEKIT_STORE"] = f"s3://{place.bucket.name}/store/?use_path_style=true"
    sk(*REMOVE, place.location, env=with_key)
    sk("snapshots", "verify", env=with_key)
    assert "AWS_SSE_CUSTOMER_KEY" in sk.refuses("snapshots", "verify")
    assert serial_of(place.get(place.at | customer)) == serial_of(BEFORE) + 1
    sk.refuses("list", place.location)


def test_workspaces_profiles_roles_and_old_option_names(sk, proxied):
    place, proxy = proxied("dynamodb")
    place.bucket.place("spaces/blue/app/terraform.tfstate").put(BEFORE)
    keys = sk.write(
        "credentials", "[ops]\naws_access_key_id = FROMPROFILE\naws_secret_access_key = x\n"
    )
    url = sk.env.pop("AWS_ENDPOINT_URL")
    sk.env["AWS_ENDPOINT_URL"] = "http://127.0.0.1:1"
    query = (
        f"workspace=blue&workspace_key_prefix=spaces&lock_table={place.table}&force_path_style=true"
    )
    query += f"&endpoint={url}&dynamodb_endpoint={url}&sts_endpoint={url}&profile=ops"
    query += f"&shared_credentials_file={keys}&role_arn=arn:aws:iam::123456789012:role/ops"
    run = sk.json(*REMOVE, f"s3://{place.bucket.name}/{place.key}?{query}")["run"]
    assume, *rest = proxy.requests
    assert (b"AssumeRole" in assume.body, "FROMPROFILE" in assume.headers["Authorization"]) == (
        True,
        True,
    )
    assert all("X-Amz-Security-Token" in request.headers for request in rest)
    sk("rollback", run, "--yes")  # The record alone leads back to it.


def test_a_stale_digest_is_refused_diagnosed_and_mended_on_request(sk, bucket):
    place = bucket.place()
    place.put(BEFORE)
    version = place.s3.head_object(**place.at)["VersionId"]
    assert "stale-digest" not in sk("doctor", place.location).text
    place.put(with_serial(BEFORE, 20), digest=False)
    assert "does not match its digest" in sk.refuses(*REMOVE, place.location)
    assert f"describes version {version}" in sk("doctor", place.location, code=1).stdout
    sk("doctor", place.location, "--fix", code=1)
    assert not place.is_consistent()
    sk("doctor", place.location, "--fix", "--yes")
    assert (place.is_consistent(), place.is_locked()) == (True, False)


def test_rollback_works_on_a_deleted_state_and_passes_every_kept_serial(sk, bucket):
    place = bucket.place()
    place.put(BEFORE)
    run = sk.json("backup", place.location)["run"]
    place.put(with_serial(BEFORE, 70))
    place.s3.delete_object(**place.at)
    sk("rollback", run, "--yes")
    assert (place.get(), place.is_consistent()) == (with_serial(BEFORE, 71), True)


def test_doctor_names_a_lock_and_an_unversioned_bucket(sk, bucket):
    place = bucket.place()
    place.put(BEFORE)
    assert sk.one("doctor", place.location)["findings"] == []
    place.lock()
    bucket.s3.put_bucket_versioning(
        Bucket=bucket.name, VersioningConfiguration={"Status": "Suspended"}
    )
    assert [f["code"] for f in sk.one("doctor", place.location)["findings"]] == [
        "locked",
        "unversioned-bucket",
    ]


def test_a_store_on_s3_outlives_the_machine(sk, bucket, sample):
    store = f"s3://{bucket.name}/store/?kms_key_id=key-1&encrypt=true"
    run = sk.json("apply", REKEY_PLAYBOOK, "--yes", "--store", store)["run"]
    assert not sk.store.exists()
    for key in bucket.keys("store/"):
        assert bucket.s3.head_object(Bucket=bucket.name, Key=key)["SSEKMSKeyId"] == "key-1"
    sk("rollback", run, "--yes", env={"STATEKIT_STORE": store})
    assert same_but_for_serial(sample.read_bytes(), BEFORE)
    sk("snapshots", "prune", "--keep-last", "1", "--yes", "--store", store)
    assert len(bucket.keys("store/blobs/")) == 2


def test_mistakes_are_named(sk, bucket):
    place = bucket.place()
    place.put(BEFORE)
    assert "bucket does not exist" in sk.refuses("list", "s3://absent/key")
    assert "table does not exist" in sk.refuses(
        *REMOVE, place.location.replace("table=", "table=x")
    )
    assert "Did you mean use_lockfile?" in sk.refuses("list", f"{place.location}&use_lockflie=true")
    assert "no AWS credentials" in sk.refuses(
        "list", place.location, env={"AWS_ACCESS_KEY_ID": None}
    )
    assert not place.is_locked()


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (refusal(403, "InvalidAccessKeyId"), "credentials are wrong"),
        (refusal(400, "ExpiredToken"), "have expired"),
        (refusal(403, "AccessDenied"), "access is denied"),
        (refusal(301, "PermanentRedirect"), "another region"),
        ((200, b"<html>Sign in</html>", {"Content-Type": "text/html"}), "HTML page"),
        ((404, b"<html>Not found</html>"), "server refused"),
        (None, "did not answer in time"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_answer_is_never_an_empty_state(sk, serve, reply, message):
    env = {
        "AWS_ENDPOINT_URL": serve(lambda _: reply or threading.Event().wait(2) or None),
        "STATEKIT_TIMEOUT": "0.3",
    }
    said = sk.refuses(
        "copy",
        sk.write("source", corpus("v3-edge")),
        "s3://b/k?use_lockfile=true",
        "--yes",
        env=env,
    )
    assert message in said
    assert "testing-secret-key" not in said


@pytest.mark.parametrize("query", ["", "?use_lockfile=true"])
def test_unfreeze_frees_the_locks_that_the_freeze_took(sk, bucket, query):
    place = bucket.place()
    place.put(BEFORE)
    sk("freeze", place.location, "--reason", "r")
    assert "statekit unlock --id" in sk.refuses(
        "unfreeze", place.location, "--yes", "--store", "other", code=3
    )
    assert "unfrozen" in sk("unfreeze", place.location.partition("?")[0] + query, "--yes").stdout
    assert not place.is_locked()


def test_a_listing_waits_out_a_rate_limit_between_two_pages(sk, proxied):
    place, proxy = proxied("lockfile")
    for number in range(30):
        place.bucket.place(f"live/{number}.tfstate", table=False).put(BEFORE)
    slow_down = 503, b"<Error><Code>SlowDown</Code><Message>wait</Message></Error>"
    proxy.reset(lambda number, _: slow_down if 2 <= number <= 5 else None)
    assert len(sk.json("list", f"s3://{place.bucket.name}/live/?{place.query}")["states"]) == 30
