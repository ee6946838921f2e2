"""`purge` deletes only the copies that hold a secret, and says what remains."""

import base64
import contextlib
import html
import itertools
import json
import os
import pty
import shlex
import shutil
from urllib.parse import quote, quote_plus

import pytest
import zstandard

from lab.gcs import BUCKET
from lab.gitlab import DEVELOPER
from lab.shell import DYING, STATEKIT, finish
from lab.states import corpus, holding, instance, objects, resource, state, with_serial
from lab.terraform import Terraform
from statekit import Client

SECRET = 'LEAK<9f> "p\\ass"&wörd/+🔑'
PURGE = ("purge", "--secret-file", "secret.txt", "--yes")
KEY = base64.b64encode(bytes(32)).decode()
KMS = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "alias/states"}


def version(serial, password="rotated", **fields):
    return state(resource("t.db", instance(None, {"password": password})), serial=serial, **fields)


def stored(sk):
    return [zstandard.decompress(blob.read_bytes()) for blob in sk.store.glob("blobs/*.zst")]


def serials(contents):
    return sorted(json.loads(data)["serial"] for data in contents if data)


def places(result):
    return [row["place"] for each in result["states"] for row in each.get("copies", ())]


@pytest.fixture(autouse=True)
def secret_file(sk):
    return sk.write("secret.txt", SECRET + "\n")


@pytest.fixture
def leaked(sk):
    """Serials 2 and 3 held the secret. The store has all four, and Terraform's backup has 3."""
    for data in (version(1), version(2, SECRET)):
        path = sk.write("terraform.tfstate", data)
        sk("backup")
    sk("mv", "t.db", "t.main", "--yes")
    sk.write("terraform.tfstate.backup", path.read_bytes())
    sk.write("terraform.tfstate.1700000000.backup", version(1))
    sk("apply", "unset-attribute", "--var=address=t.main", "--var=attribute=password", "--yes")
    return path


def test_only_what_holds_the_secret_is_deleted_after_a_warning(sk, leaked):
    live, runs = leaked.read_bytes(), [row["run"] for row in sk.one("history")["runs"]]
    rows = sk.one(*PURGE, "--dry-run")["copies"]
    assert sorted((row["serial"], row["address"], row["attribute"]) for row in rows) == [
        (2, "t.db", "password"), (3, "t.main", "password"), (3, "t.main", "password")
    ]  # fmt: skip
    assert "Pass --yes" in sk.refuses(*PURGE[:-1])
    assert serials(stored(sk)) == [1, 2, 3, 4]
    with sk.at_prompt(*PURGE[:-1]) as process:
        pass
    assert "deleted 3 copies" in process.text
    assert (serials(stored(sk)), leaked.read_bytes()) == ([1, 4], live)
    assert [path.name for path in sk.folder.glob("*.backup")] == [
        "terraform.tfstate.1700000000.backup"
    ]
    assert "nothing that was searched holds" in sk(*PURGE).text
    sk("snapshots", "verify")
    sk("log")
    assert "was deleted" in sk.refuses("pull", "@3")
    assert "was deleted" in sk.refuses("rollback", runs[0], "--yes")
    sk("rollback", runs[-1], "--yes")


def test_it_says_what_is_lost_and_never_shows_or_records_the_secret(sk, leaked):
    runs = [row["run"] for row in sk.one("history")["runs"]]
    said = " ".join(sk(*PURGE, "--verbose").text.split())
    assert all(words in said for words in ("cannot be undone", "Rotate it", "@2, @3", *runs[:3]))
    assert runs[3] not in said
    assert "LEAK" not in said + "".join(path.read_text() for path in sk.store.rglob("*.json"))


def test_a_clean_content_beside_a_purged_one_stays_until_it_is_pruned(sk, leaked):
    leaked.write_bytes(with_serial(version(5), 5))
    sk(*PURGE)
    sk("pull", "@4")
    sk("snapshots", "prune", "--keep-last", "1", "--yes")
    assert serials(stored(sk)) == [5]


def test_a_live_secret_is_refused_with_the_commands_that_take_it_out(sk):
    outputs = {"url": {"value": f"db://{quote(SECRET)}@host", "type": "string"}}
    data = {**resource("t.read", instance(None, {"value": SECRET})), "mode": "data"}
    nested = resource("t.db", instance("a b", {"settings": [{"my key": SECRET}]}))
    sk.write("my app.tfstate", state(nested, data, outputs=outputs))
    sk("backup", "my app.tfstate")
    for flags in ((), ("--dry-run",)):
        found = sk.one(*PURGE, "my app.tfstate", *flags, code=1)
    assert len(stored(sk)) == 1
    for command in found["findings"][0]["hint"].splitlines()[2:]:
        sk(*shlex.split(command)[1:], "--yes")
    sk(*PURGE, "my app.tfstate")
    assert not any(b"LEAK" in data for data in stored(sk))


def go_json(text):
    return json.dumps(text).replace("<", "\\u003c").replace(">", "\\u003e").replace("&", "\\u0026")


SPELLINGS = {
    "in a text": lambda text: f"before {text} after",
    "json": json.dumps,
    "json twice": lambda text: go_json(go_json(text)),
    "url": quote,
    "form": lambda text: quote_plus(text).replace("%3C", "%3c"),
    "xml": html.escape,
    **{
        f"base64 {n}": lambda text, n=n: base64.b64encode(f"{'x' * n}{text}!".encode()).decode()
        for n in range(3)
    },
    "key": lambda text: {text: "value"},
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_secret_is_found_however_it_is_spelt(sk, spelling):
    sk.write("terraform.tfstate", version(3))
    sk.write("terraform.tfstate.backup", version(2, SPELLINGS[spelling](SECRET)))
    sk.write(
        "terraform.tfstate.1.backup", version(1, SPELLINGS[spelling](SECRET.replace("9f", "9F")))
    )
    (row,) = sk.one(*PURGE, "--dry-run")["copies"]
    assert (row["serial"], row["address"], row["attribute"]) == (2, "t.db", "password")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_users_save_them_are_searched(sk, secret_file, encoding):
    secret_file.write_bytes("-----BEGIN\r\nLEAK \r\n\r\n".encode(encoding))
    sk.write("terraform.tfstate", version(3))
    sk.write("terraform.tfstate.backup", version(2, "-----BEGIN\nLEAK").decode().encode(encoding))
    sk.write("terraform.tfstate.1.backup", version(1, "-----BEGIN\r\nLEAK")[:-30])
    assert len(places(sk.json(*PURGE))) == 2
    assert not list(sk.folder.glob("*.backup"))


def test_the_prompt_hides_the_secret(sk, leaked):
    assert "--secret-file" in sk.refuses("purge", "--yes")
    keyboard, terminal = pty.openpty()
    process = sk.start(STATEKIT, "purge", "--yes", stdin=terminal, start_new_session=True)
    said = b""
    while b"not shown" not in said:
        said += os.read(process.stderr.fileno(), 4096) or pytest.fail(said.decode())
    os.write(keyboard, SECRET.encode() + b"\n")
    finish(process)
    os.set_blocking(keyboard, False)
    with contextlib.suppress(BlockingIOError):
        assert b"LEAK" not in os.read(keyboard, 4096)
    assert serials(stored(sk)) == [1, 4]
    os.close(keyboard)
    os.close(terminal)


def test_bad_input_deletes_nothing(sk, leaked, secret_file):
    assert "there is no state here" in sk.refuses(*PURGE, "typo.tfstate")
    assert "either a secret or --unencrypted" in sk.refuses(*PURGE, "--unencrypted")
    assert "can only be read" in sk.refuses(*PURGE, "@1")
    secret_file.write_text("a\n")
    assert "fewer than 4 characters" in sk.refuses(*PURGE)
    assert len(stored(sk)) == 4


def test_nothing_is_deleted_unless_the_clean_state_could_be_backed_up(sk, leaked):
    leaked.write_bytes(version(5))
    shutil.rmtree(sk.store / "storing")
    (sk.store / "storing").symlink_to("nowhere")
    assert "nothing was deleted" in sk.refuses(*PURGE)
    assert len(stored(sk)) == 4
    assert (sk.folder / "terraform.tfstate.backup").exists()


def test_the_last_good_copy_of_a_missing_state_stays(sk):
    for serial in (1, 2):
        path = sk.write("terraform.tfstate", version(serial, SECRET))
        sk("backup")
    sk.write("terraform.tfstate.backup", version(3, SECRET))
    sk.write("terraform.tfstate.1.backup", version(1, SECRET))
    os.utime(sk.folder / "terraform.tfstate.1.backup", (1, 1))
    path.unlink()
    assert "the last good copy" in sk(*PURGE, code=4).stderr
    assert serials(stored(sk)) == [2]
    assert [path.name for path in sk.folder.glob("*.backup")] == ["terraform.tfstate.backup"]


def test_what_an_unfinished_run_needs_stays(sk, estate):
    path = sk.write("terraform.tfstate", version(1, SECRET))
    estate.kill_when(
        lambda: path.read_bytes().startswith(b"{") and b"LEAK" not in path.read_bytes(),
        "rm",
        "t.db",
    )
    assert "until `statekit recover`" in sk(*PURGE, code=4).stderr
    assert serials(stored(sk)) == [1, 2]
    sk("recover", "--yes")
    sk(*PURGE)
    assert serials(stored(sk)) == [2]


def test_a_snapshot_of_another_state_is_named_and_stays(sk, leaked):
    sk("backup", sk.write("other.tfstate", version(7, SECRET)))
    assert "other.tfstate, which was not named" in sk(*PURGE, code=4).stderr
    assert serials(stored(sk)) == [1, 4, 7]


def test_what_cannot_be_decrypted_remains(sk):
    sk("backup", sk.write("terraform.tfstate", version(1, SECRET)), env={"STATEKIT_STORE_KEY": KEY})
    sk.write("terraform.tfstate", version(2))
    assert "encrypted under the key" in sk(*PURGE, code=4).stderr
    sk(*PURGE, env={"STATEKIT_STORE_KEY": KEY})
    assert len(list(sk.store.glob("blobs/*"))) == 1
    sk.write("terraform.tfstate.backup", corpus("v4-tofu-encrypted"))
    assert "STATEKIT_PASSPHRASE" in sk(*PURGE, code=4, env={"STATEKIT_STORE_KEY": KEY}).stderr


def test_a_secret_in_an_address_is_masked_and_its_record_remains(sk):
    sk.write("terraform.tfstate", state(resource("t.a", SECRET)))
    assert "LEAK" not in sk(*PURGE, code=1).text
    sk("rm", "t.a", "--yes")
    said = sk(*PURGE, code=4).text
    assert "the record of run" in said
    assert "LEAK" not in said


def test_a_kill_at_any_step_leaves_the_state_and_the_store_sound(sk, leaked, tmp_path):
    live, folders = leaked.read_bytes(), {sk.folder: tmp_path / "a", sk.store: tmp_path / "b"}
    for folder, copy in folders.items():
        shutil.copytree(folder, copy)
    for step in itertools.count(1):
        code = sk.run(*DYING, step, *PURGE, code=None).returncode
        assert leaked.read_bytes() == live
        sk("snapshots", "verify")
        sk(*PURGE)
        assert serials(stored(sk)) == [1, 4]
        if code == 0:
            break
        shutil.rmtree(sk.store)
        for folder, copy in folders.items():
            shutil.copytree(copy, folder, dirs_exist_ok=True)
    assert step > 10


def fill(place):
    for data in (version(1), version(2, SECRET), version(3, SECRET), version(4)):
        place.put(data)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["s3", "seaweedfs", "azure", "gcs", "gitlab", "hcp"])
def test_each_backend_loses_only_the_versions_that_hold_it(sk, place_of, kind):
    fill(place := place_of(kind))
    if kind == "hcp":
        said = sk(*PURGE, place.location, code=4).stderr
        assert "only Terraform Enterprise can delete" in said
        assert "deleted 0 copies" in said
        place.server.is_enterprise = True
    assert len(places(sk.json(*PURGE, place.location))) == 2
    assert (place.get(), place.is_locked()) == (version(4), False)
    kept = sk.one("versions", place.location)["versions"]
    assert [row["serial"] for row in kept if "serial" in row] == [4, 1]


@pytest.mark.slow
def test_the_versions_of_a_stores_bucket_and_of_a_deleted_state_go_too(sk, bucket):
    sk.env["STATEKIT_STORE"] = f"s3://{bucket.name}/store/"
    place, gone = bucket.place("live/app.tfstate"), bucket.place("live/gone.tfstate")
    fill(gone)
    bucket.s3.delete_object(**gone.at)
    bucket.s3.put_object(Bucket=bucket.name, Key="live/notes.txt", Body=SECRET)
    bucket.s3.delete_object(Bucket=bucket.name, Key="live/notes.txt")
    taken = []
    for data in (version(1, SECRET), version(2, SECRET), version(3)):
        place.put(data)
        taken.append(sk.one("backup", place.location)["snapshot"])
    assert (
        "1 old version in the store's bucket" in sk("snapshots", "delete", taken[0], "--yes").stderr
    )
    sk(*PURGE, f"s3://{bucket.name}/live/")
    assert serials(map(zstandard.decompress, bucket.versions("store/blobs/"))) == [3]
    assert serials(bucket.versions("live/app")) == [3]
    assert (serials(bucket.versions("live/gone")), gone.get()) == ([1, 4], None)
    assert len(bucket.versions("live/notes")) == 1


@pytest.mark.slow
def test_the_current_version_of_a_stores_file_is_no_old_copy(sk, bucket, google):
    for store in (f"s3://{bucket.name}/store/", f"gs://{BUCKET}/store/"):
        sk.env["STATEKIT_STORE"] = store
        sk("backup", path := sk.write("terraform.tfstate", version(1, SECRET)))
        path.unlink()
        assert "the last good copy" in sk(*PURGE, code=4).stderr
        sk("snapshots", "verify")


@pytest.mark.slow
def test_a_store_on_azure_or_google_cloud_is_purged(sk, google, container):
    for store in (f"gs://{BUCKET}/store/", f"{container.prefix}store/"):
        sk.env["STATEKIT_STORE"] = store
        for data in (version(1, SECRET), version(2)):
            sk("backup", sk.write("terraform.tfstate", data))
        sk(*PURGE)
        assert [row["serial"] for row in sk.one("snapshots", "list")["snapshots"]] == [2, 2]
    assert len([each for each in google.versions if "/blobs/" in each["name"]]) == 1
    assert len(list(container.client.list_blobs("store/blobs/", ["snapshots"]))) == 1


@pytest.mark.slow
def test_the_version_null_is_not_deleted_while_a_write_could_take_its_id(sk, bucket):
    place, versioning = bucket.place(), bucket.s3.put_bucket_versioning
    for status, data in (("Suspended", version(1, SECRET)), ("Enabled", version(2))):
        versioning(Bucket=bucket.name, VersioningConfiguration={"Status": status})
        place.put(data)
    versioning(Bucket=bucket.name, VersioningConfiguration={"Status": "Suspended"})
    assert "versioning is not on" in sk(*PURGE, place.location, code=4).stderr


def test_what_a_service_keeps_or_will_not_delete_is_listed(sk, google, gitlab):
    fill(google.place())
    google.soft_deleted = []
    assert "keeps it until 2999" in sk(*PURGE, google.place().location, code=4).stderr
    fill(gitlab.place())
    said = sk(*PURGE, gitlab.place().location, code=4, env={"GITLAB_TOKEN": DEVELOPER}).stderr
    assert "remains in version 3, version 2" in said


def test_unencrypted_takes_the_clear_copies_of_a_state_that_opentofu_now_encrypts(sk):
    command = ("purge", "--unencrypted", "--yes")
    sk("backup", sk.write("other.tfstate", holding(1, "other", lineage="other")))
    sk("backup", sk.write("terraform.tfstate", version(1)))
    assert "not encrypted" in sk.refuses(*command)
    sk.write("terraform.tfstate.backup", version(1))
    sk.write("terraform.tfstate", corpus("v4-tofu-encrypted"))
    assert len(places(sk.json(*command))) == 2
    assert sorted(stored(sk)) == sorted(
        [holding(1, "other", lineage="other"), corpus("v4-tofu-encrypted")]
    )
    assert not list(sk.folder.glob("*.backup"))


@pytest.mark.slow
@pytest.mark.parametrize("store", ["default", "bucket"])
def test_unencrypted_keeps_a_snapshot_whose_content_is_now_under_a_key(sk, bucket, store):
    sk.env["STATEKIT_STORE"] = None if store == "default" else f"s3://{bucket.name}/store/"
    place, taken = bucket.place(), []
    for data in (version(1), version(2)):
        place.put(data)
        taken.append(sk.one("backup", place.location)["snapshot"])
    place.put(version(2), **KMS)
    sk("purge", place.location, "--unencrypted", "--yes")
    assert len(bucket.versions("app/")) == 1
    assert len(bucket.versions("store/blobs/")) == (store == "bucket")
    assert not list(sk.folder.parent.glob("home/.local/state/statekit/blobs/*.zst"))
    assert "has no snapshot" in sk.refuses("pull", f"snapshot:{taken[0]}")
    sk("pull", f"snapshot:{taken[1]}")


def test_a_program_gives_the_secret_as_text(leaked, sk):
    Client().purge(secret=SECRET)
    assert serials(stored(sk)) == [1, 4]


@pytest.mark.parametrize("quoted", [shlex.quote("LEAK'9f"), "'LEAK'\\''9f'"])
def test_a_quote_is_found_as_a_shell_escapes_it(sk, secret_file, quoted):
    secret_file.write_text("LEAK'9f")
    sk.write("terraform.tfstate", version(1, f"export PASSWORD={quoted}"))
    assert "still holds the secret" in sk.refuses(*PURGE)


@pytest.mark.parametrize(
    ("live", "is_lost"),
    [
        (state(lineage="made by init"), True),
        (corpus("v4-tofu-encrypted"), True),
        (state(serial=2), False),
    ],
    ids=["a stand-in", "unreadable", "destroyed"],
)
def test_the_last_good_copy_stays_unless_the_live_state_is_known_to_follow_it(sk, live, is_lost):
    sk("backup", sk.write("terraform.tfstate", version(1, SECRET)))
    sk.write("terraform.tfstate", live)
    sk(*PURGE, code=4 if is_lost else 0)
    assert any(b"LEAK" in data for data in stored(sk)) == is_lost


@pytest.mark.slow
def test_the_last_good_copy_stays_when_it_is_an_old_version_in_the_store(sk, bucket):
    sk.env["STATEKIT_STORE"] = f"s3://{bucket.name}/store/"
    sk("backup", path := sk.write("terraform.tfstate", version(1, SECRET)))
    path.unlink()
    bucket.s3.delete_object(Bucket=bucket.name, Key=bucket.keys("store/blobs/")[0])
    assert "the last good copy" in sk(*PURGE, code=4).stderr
    assert len(bucket.versions("store/blobs/")) == 1


def test_what_a_killed_run_left_in_the_store_goes_too(sk, estate):
    path = sk.write("terraform.tfstate", version(1, SECRET))
    estate.kill_when(lambda: any(sk.store.glob("records/*/*.commit.json")), "mv", "t.db", "t.b")
    sk("recover", "--yes")
    draft = sk.store / "blobs/.draft"
    draft.write_bytes(zstandard.compress(version(1, SECRET)))
    path.write_bytes(version(5))
    assert "try again in a minute" in sk(*PURGE, code=4).stderr
    os.utime(draft, (1, 1))
    sk(*PURGE)
    assert (serials(stored(sk)), draft.exists()) == ([5], False)


@pytest.mark.slow
def test_the_printed_commands_work_on_what_terraform_wrote(sk, secret_file):
    tf = Terraform(sk, "1.15").write(
        'resource "random_password" "db" { length = 20 }\n'
        'resource "terraform_data" "user" { input = { url = urlencode(random_password.db.result) } }'
    )
    tf.init().apply()

    def advice():
        password = objects((sk.folder / "terraform.tfstate").read_bytes())["random_password.db"]
        secret_file.write_text(password["attributes"]["result"])
        return sk.one(*PURGE, code=1)["findings"][0]["hint"].splitlines()

    tf(*shlex.split(advice()[0].partition("run: terraform")[2]), "-auto-approve")
    assert places(sk.json(*PURGE)) == ["terraform.tfstate.backup"] * 3
    commands = advice()[2:]
    tf.write("")
    for command in commands:
        sk(*shlex.split(command)[1:], "--yes", "--no-verify")
    sk(*PURGE)
