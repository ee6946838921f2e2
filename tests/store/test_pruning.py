"""Prune never leaves a state without a way back, and `verify` never blames a sound snapshot."""

import errno
import os

import pytest

from lab.states import BEFORE, REKEY_PLAYBOOK, with_serial
from statekit import Client, StatekitError

APPLY = ("apply", REKEY_PLAYBOOK, "--yes")
PRUNE = ("snapshots", "prune", "--keep-last", "1", "--yes")


def snapshots(sk):
    return [row["id"] for row in sk.one("snapshots", "list", ".")["snapshots"]]


def back_up(sk, data, code=0):
    sk.write("terraform.tfstate", data)
    return sk.one("backup", code=code)["snapshot"]


@pytest.mark.parametrize(
    "garbage", [b"garbage", b"", BEFORE[:900], b'{"serial": 9, "lineage": "l"}']
)
def test_the_newest_sound_snapshot_stays(sk, garbage):
    taken = [back_up(sk, data) for data in (with_serial(BEFORE, 1), BEFORE)]
    taken += [back_up(sk, data, code=4) for data in (b"[", garbage)]
    sk(*PRUNE)
    assert snapshots(sk) == [taken[3], taken[1]]


def test_a_snapshot_whose_blob_is_damaged_is_not_the_sound_one(sk):
    first = back_up(sk, with_serial(BEFORE, 1))
    sound = set(sk.store.glob("blobs/*"))
    second = back_up(sk, BEFORE)
    (set(sk.store.glob("blobs/*")) - sound).pop().write_bytes(b"")
    sk(*PRUNE)
    assert snapshots(sk) == [second, first]


def test_a_backup_from_a_fast_clock_does_not_stay_the_newest(sk):
    back_up(sk, with_serial(BEFORE, 1))
    (record,) = sk.store.glob("records/*/*")
    stamp, _, rest = record.name.partition("_")
    record.rename(record.with_name(f"{int(stamp) + 600 * 10**9}_{rest}"))
    newest = back_up(sk, BEFORE)
    sk(*PRUNE)
    assert snapshots(sk) == [newest]


def test_a_damaged_record_of_another_state_stops_a_prune_before_it_deletes(sk):
    sk("backup", sk.write("other.tfstate", BEFORE))
    (record,) = sk.store.glob("records/*/*")
    taken = [back_up(sk, with_serial(BEFORE, serial)) for serial in (1, 2)]
    record.write_text("{")
    for command in (
        (*PRUNE, "."),
        (*PRUNE, ".", "--dry-run"),
        ("snapshots", "delete", taken[0], "--yes"),
    ):
        assert record.name in sk.refuses(*command)
    assert snapshots(sk) == taken[::-1]


def test_deleting_the_newest_snapshot_keeps_the_highest_serial_known(sk):
    first, second = (back_up(sk, with_serial(BEFORE, serial)) for serial in (1, 40))
    sk("snapshots", "delete", second, "--yes")
    (sk.folder / "terraform.tfstate").unlink()
    assert sk.one("rollback", first, "--yes")["serial"] == 41


def test_a_tag_that_keeps_nothing_is_pointed_out(sk):
    back_up(sk, BEFORE)
    assert "no snapshot has the tag kepe" in sk(*PRUNE, "--keep-tag", "kepe").stderr


@pytest.mark.slow
def test_a_blob_that_cannot_be_read_is_not_called_damaged(sk, proxied):
    place, proxy = proxied("s3")
    sk.env["STATEKIT_STORE"] = f"s3://{place.bucket.name}/store/"
    back_up(sk, BEFORE)
    denied = 403, b"<Error><Code>AccessDenied</Code><Message>no</Message></Error>"
    proxy.reset(lambda _, request: denied if request.path.endswith(".zst") else None)
    said = sk.refuses("snapshots", "verify")
    assert "could not read" in said
    assert "delete" not in said


def serials(sk):
    return [row["serial"] for row in sk.one("snapshots", "list")["snapshots"]]


def test_prune_keeps_by_count_age_and_tag_and_always_the_newest(sk, sample):
    for serial in range(1, 6):
        sample.write_bytes(with_serial(BEFORE, serial))
        sk("backup", *(["--tag", "keep"] if serial == 1 else []))
    assert "needs a rule" in sk.refuses("snapshots", "prune", "--yes")
    assert "--yes" in sk.refuses("snapshots", "prune", "--keep-last", "1")
    sk("snapshots", "prune", "--keep-within", "1d", "--yes")
    assert serials(sk) == [5, 4, 3, 2, 1]
    sk("snapshots", "prune", "--keep-last", "2", "--keep-tag", "keep", "--yes")
    assert serials(sk) == [5, 4, 1]
    sk("snapshots", "prune", "--keep-last", "0", "--yes")
    assert serials(sk) == [5]
    assert len(list((sk.store / "blobs").iterdir())) == 1
    sk("snapshots", "verify")


def test_deleting_a_snapshot_keeps_the_record_that_its_playbook_was_applied(sk, sample):
    sk("snapshots", "delete", sk.one(*APPLY)["snapshot"], "--yes")
    assert "ran on this state" in sk(*APPLY).stdout
    assert "was deleted" in sk.refuses("rollback", "--yes")


def test_delete_says_where_the_same_content_remains(sk, estate):
    estate.create(a="x y")
    first = estate.forget("a", "x")
    snapshot = sk.one("rm", "t.y", "-s", "a.tfstate", "--yes")["snapshot"]
    said = sk("snapshots", "delete", snapshot, "--yes").stderr
    assert f"the same content remains in what run {first} wrote" in said


def test_prune_frees_space_on_a_full_disk(sk, estate, monkeypatch):
    estate.create(a="w x y z")
    for name in "wxyz":
        estate.forget("a", name)

    def files():
        return sum(path.is_file() for path in sk.store.rglob("*"))

    room, real = files(), os.fsync

    def sync_if_there_is_room(descriptor):
        if files() > room:
            raise OSError(errno.ENOSPC, "No space left on device")
        real(descriptor)

    monkeypatch.setattr(os, "fsync", sync_if_there_is_room)
    with pytest.raises(StatekitError, match="No space left"):
        Client().backup("a.tfstate")
    Client().snapshots_prune(keep_last=1)
    assert len(list(sk.store.glob("blobs/*"))) == 2
    sk("snapshots", "verify")


def test_what_a_restore_would_take_stays_though_its_run_found_a_damaged_state(sk, estate):
    estate.create(a="x", fuller="x y")
    estate.back_up("a")
    estate.path("a").write_text("{")
    estate.run("push", "fuller.tfstate", "-s", "a.tfstate", "--other-lineage", "--force")
    estate.path("a").write_text("{")
    sk("backup", "a.tfstate", code=4)
    sk("snapshots", "prune", "--keep-last", "1", "--yes")
    estate.run("copy", "a.tfstate", "a.tfstate", "--from-backup")
    assert estate.holds("a") == ["x y"]
