"""`@SERIAL`, and a version named by the start of its ID."""

import json

import pytest

from lab.states import holding, ids, serial_of


@pytest.fixture
def folder(sk):
    """The folder's own state, at serials 1, 2 and 3. The store has them all."""
    path = sk.write("terraform.tfstate", holding(1, "a b c"))
    sk("rm", "t.a", "--yes")
    sk("rm", "t.b", "--yes")
    return path


def changed(sk, *arguments):
    return [(c["action"], c["address"]) for c in sk.one("diff", *arguments)["changes"]]


def test_a_serial_is_of_the_current_folder_or_of_the_one_other_state(sk, folder):
    assert changed(sk, "@1", "@2") == [("remove", "t.a")]
    assert sk.one("show", "t.a", "-s", "@1")["serial"] == 1
    sk.write("envs/prod/terraform.tfstate", holding(1, "p q"))
    sk("rm", "t.p", "-s", "envs/prod", "--yes")
    for sides in (
        ("@1", "envs/prod"),
        ("@1", "@2", "-s", "envs/prod"),
        ("envs/prod@1", "@2"),
        ("envs/prod/terraform.tfstate@1", "envs/prod"),
    ):
        assert changed(sk, *sides) == [("remove", "t.p")]
    snapshot = sk.one("backup", "envs/prod")["snapshot"]
    assert changed(sk, "@1", f"snapshot:{snapshot}") == [("remove", "t.p")]
    assert sk.addresses("@1", "-s", "envs/prod") == ["t.p", "t.q"]
    assert "only be read" in sk.refuses("rm", "t.c", "-s", "@1", "--yes")


def test_a_file_of_that_name_wins_and_a_new_one_can_still_be_made(sk, folder):
    for name in ("@1", "terraform.tfstate@1"):
        sk.write(name, holding(9, "file"))
        assert sk.addresses(name) == ["t.file"]
    sk("copy", ".", "kept@2", "--yes")
    assert (sk.folder / "kept@2").read_bytes() == folder.read_bytes()


def test_copy_takes_the_serial_from_its_destination_if_that_is_a_state(sk, folder):
    sk("copy", "@1", "other.tfstate", "--yes")
    assert sk.addresses("other.tfstate") == ["t.a", "t.b", "t.c"]
    assert "no version or snapshot has the serial 2" in sk.refuses("copy", "@2", "other.tfstate")


def test_rollback_to_a_serial(sk, folder):
    sk("rollback", "@2", "--yes")
    assert (list(ids(folder.read_bytes())), serial_of(folder.read_bytes())) == (["t.b", "t.c"], 4)
    assert "would forget 1 live object: t.b" in sk.refuses("rollback", "@3", "--yes")
    sk.write("other.tfstate", holding(1, "z"))
    assert "is not a content of" in sk.refuses("rollback", ".@1", "-s", "other.tfstate", "--yes")
    folder.unlink()
    sk("rollback", "terraform.tfstate@1", "--yes")
    assert sk.addresses() == ["t.a", "t.b", "t.c"]


@pytest.mark.parametrize("kind", ["s3", "gitlab"])
def test_a_serial_on_a_url_and_the_nearest_ones(sk, place_of, kind):
    place = place_of(kind)
    for serial in (3, 4, 6, 41):
        # Sorted keys put the serial after the resources, far from the start.
        content = json.loads(holding(serial, " ".join(f"a{serial}x{n}" for n in range(20))))
        place.put(json.dumps(content, indent=2, sort_keys=serial == 4).encode())
    at = place.location + ("&" if kind == "s3" else "?") + "serial="
    assert [sk.addresses(f"{at}{serial}")[0] for serial in (3, 4)] == ["t.a3x0", "t.a4x0"]
    assert "The nearest are: @3, @4, @6, @41." in sk.refuses("list", f"{at}5")
    assert "not a whole number" in sk.refuses("list", f"{at}x")
    sk("rollback", "@3", "-s", place.location, "--force", "--yes")
    assert (serial_of(place.get()), next(iter(ids(place.get())))) == (42, "t.a3x0")


def test_contents_that_share_a_serial_are_listed_and_refused(sk, bucket):
    place, versions = bucket.place(), []
    for serial, names in [(1, "a"), (2, "b"), (1, "a"), (2, "c")]:
        place.put(holding(serial, names))
        versions.append(place.s3.head_object(**place.at)["VersionId"])
    assert sk.addresses(f"{place.location}&serial=1") == ["t.a"]
    said = sk.refuses("rollback", "@2", "-s", place.location, "--force", "--yes")
    assert "2 different contents have the serial 2" in said
    assert [f"?version={version}" in said for version in versions] == [False, True, False, True]


def test_a_version_by_the_start_of_its_id(sk, bucket, gitlab):
    place, versions = bucket.place(), []
    while len({version[0] for version in versions}) == len(versions):
        place.put(holding(len(versions), f"a{len(versions)}"))
        versions.append(place.s3.head_object(**place.at)["VersionId"])
    at = f"{place.location}&version="
    assert sk.addresses(at + versions[0][:10]) == ["t.a0"]
    assert "several versions begin with" in sk.refuses("list", at + versions[-1][0])
    assert "the version is empty" in sk.refuses("list", at)
    sk("rollback", "-s", place.location, "--to-version", versions[0][:10], "--force", "--yes")
    assert list(ids(place.get())) == ["t.a0"]
    for serial in (1, 10, 41):
        gitlab.place().put(holding(serial, f"a{serial}"))
    assert sk.addresses(f"{gitlab.place().location}?version=1") == ["t.a1"]
    assert "there is no version 4" in sk.refuses("list", f"{gitlab.place().location}?version=4")


def test_a_serial_whose_snapshot_is_gone_says_so(sk, folder):
    sk("snapshots", "prune", "--keep-last", "1", "--yes")
    assert "which was deleted" in sk.refuses("list", "@1")
    for blob in sk.store.glob("blobs/*"):
        blob.write_bytes(b"")
    assert "which is damaged" in sk.refuses("list", "@2")
