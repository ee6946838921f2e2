import itertools
import json

import pytest

from lab.states import CORPUS, ids, instance, resource, same_but_for_serial, serial_of, state
from lab.terraform import Terraform
from statekit.state import codec
from statekit.state.hand_edits import refuse_mistakes

A, B = resource("t.a"), resource("t.b")


def test_an_errored_state_is_noticed_pushed_and_undone(sk):
    path = sk.write("terraform.tfstate", before := state(A, serial=7))
    sk.write("main.tf", "")
    errored = sk.write("errored.tfstate", state(A, B, serial=8))
    (found,) = (f for f in sk.one("doctor")["findings"] if f["code"] == "errored-state")
    assert "statekit push errored.tfstate" in found["hint"]
    assert sk.one("push", errored, "--dry-run")["changes"] == [{"action": "add", "address": "t.b"}]
    assert path.read_bytes() == before
    sk("push", errored, "--yes")
    assert same_but_for_serial(path.read_bytes(), errored.read_bytes())
    assert serial_of(path.read_bytes()) == 9
    assert sk.one("push", errored, "--yes")["status"] == "unchanged"
    sk("rollback", "--yes")
    assert same_but_for_serial(path.read_bytes(), before)


@pytest.mark.parametrize("serial", [8, 9])
def test_a_stale_file_needs_force(sk, serial):
    path = sk.write("terraform.tfstate", state(A, serial=serial))
    file = sk.write("errored.json", state(A, B, serial=8))
    assert "stale" in sk.refuses("push", file, "--yes")
    assert "stale" in sk("push", file, "--yes", "--force").stderr
    assert serial_of(path.read_bytes()) == serial + 1


def test_each_flag_lifts_only_its_own_check(sk):
    path = sk.write("terraform.tfstate", state(A, serial=5))
    file = sk.write("new.json", state(B, lineage="other"))
    flags = {
        "--force": "stale",
        "--forget": "forget 1 live object: t.a",
        "--other-lineage": "lineage",
    }
    for given in itertools.combinations(flags, 2):
        (missing,) = flags.keys() - given
        for mode in ("--yes", "--dry-run"):
            said = sk.refuses("push", file, mode, *given)
            assert flags[missing] in said and missing in said
    sk("push", file, "--yes", *flags)
    assert list(ids(path.read_bytes())) == ["t.b"]
    sk("rollback", "--yes")
    assert list(ids(path.read_bytes())) == ["t.a"]


@pytest.mark.parametrize(
    ("old", "new", "forgets"),
    [
        ([resource("t.a", instance(None, {"id": "1"}))], [resource("t.a", instance(None, {"id": "2"}))], True),
        ([resource("t.a", None, instance(None, {"id": "0"}, deposed="00000001"))], [A], True),
        ([resource("t.a", instance(0, {"id": "1"}), instance(1, {"id": "1"}))], [resource("t.a", instance(0, {"id": "1"}))], True),
        ([resource("t.a", instance(None, {"id": "none", "n": 1}))], [resource("t.a", instance(None, {"id": "none", "n": 2}))], False),
        ([A], [{**A, "name": "moved"}], False),
    ],
)  # fmt: skip
def test_objects_are_counted_and_not_addresses(sk, old, new, forgets):
    sk.write("terraform.tfstate", state(*old))
    done = sk("push", sk.write("new.json", state(*new, serial=2)), "--yes", code=int(forgets))
    assert ("--forget" in done.stderr) == forgets


def test_what_moved_to_another_state_is_not_brought_back(sk):
    sk.write("terraform.tfstate", state(A, B))
    sk("mv", "t.b", "t.b", "--into", "other.tfstate", "--create", "--yes")
    file = sk.write("old.json", state(A, B, serial=9))
    assert "other.tfstate holds as t.b" in sk.refuses("push", file, "--yes", "--forget")


def test_every_difference_is_shown_and_diff_shows_it_with_all(sk):
    sk.write("terraform.tfstate", state(A, resource("t.b")))
    changed = (
        resource("t.b", instance(None, dependencies=["t.a"])),
        {**resource("t.c"), "instances": []},
    )
    file = sk.write(
        "new.json",
        state(
            {**A, "each": "list"}, *changed, serial=2, terraform_version="1.9.0", check_results=[{}]
        ),
    )
    assert sk.one("diff", ".", file)["changes"] == []
    changes = sk.one("diff", ".", file, "--all")["changes"]
    assert [(c["address"], a["path"]) for c in changes for a in c["attributes"]] == [
        ("t.b", "(dependencies)"),
        ("state", "(terraform_version 1.15.5 to 1.9.0)"),
        ("state", "(check_results)"),
        ("state", "(each of t.a)"),
        ("state", "(t.c, which has no instances)"),
    ]
    assert sk.one("push", file, "--yes")["changes"] == changes


def test_playbooks_stay_in_effect(sk):
    path = sk.write("terraform.tfstate", state(resource("t.a", 0, 1)))
    swap = sk.playbook("rekey: {address: t.a, as: count, keys: {0: 1, 1: 0}}")
    sk("apply", swap, "--yes", "--again")
    document = json.loads(path.read_bytes())
    sk("push", sk.write("new.json", state(*document["resources"], B, serial=3)), "--yes")
    assert "already applied" in sk("plan", swap).stdout


BROKEN = {
    "not JSON": state(A)[:-9],
    "an address twice": state(resource("t.a", None, None)),
    "no provider": state(resource("t.a", provider="nonsense")),
    "a wrong status": state(resource("t.a", instance(None, status="odd"))),
}


@pytest.mark.parametrize("broken", BROKEN.values(), ids=BROKEN)
def test_an_invalid_state_can_be_replaced_and_is_never_pushed(sk, broken):
    path = sk.write("terraform.tfstate", broken)
    flags = ["--forget"] * (broken == BROKEN["not JSON"])
    done = sk.one("push", sk.write("good.json", state(A, serial=2)), "--yes", *flags)
    assert "is invalid" in done["findings"][0]["message"] and list(ids(path.read_bytes())) == [
        "t.a"
    ]
    assert sk("pull", f"snapshot:{done['snapshot']}").stdout.encode() == broken
    said = sk.refuses("push", sk.write("bad.json", broken), "--yes", "--force", "--forget")
    assert "bad.json" in said and "Correct the file" in said


@pytest.mark.parametrize("broken", ["not JSON", "a wrong status"])
def test_objects_that_cannot_be_read_are_not_forgotten_in_silence(sk, broken):
    sk.write("terraform.tfstate", BROKEN[broken])
    assert "cannot tell" in sk.refuses("push", sk.write("new.json", state(serial=2)), "--yes")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (state(A, serial=2, lineage=""), "the new content has none"),
        (state(resource("t.a", instance(None, create_before_destroy="true")), serial=2), "expected `bool"),
        (state(resource("t.a", instance(None, sensitive_attributes=["id"])), serial=2), "sensitive_attributes[0]"),
        (state(A, serial=2, outputs={"o": {"value": ["a"], "type": "string"}}), "does not fit"),
        (state(A, serial=2, outputs={"o": {"value": {"k": []}, "type": ["map", ["tuple", ["bool"]]]}}), "does not fit"),
        (state(A, serial=2, outputs={"o": {"value": 1}}), "does not fit"),
    ],
)  # fmt: skip
def test_a_slip_of_the_hand_is_refused(sk, content, message):
    sk.write("terraform.tfstate", state(A))
    assert message in sk.refuses("push", sk.write("new.json", content), "--yes")


def test_every_state_that_a_binary_wrote_can_be_pushed():
    files = [*CORPUS.glob("states/v4-*.tfstate"), *CORPUS.glob("states/op-*.tfstate")]
    readable = [data for path in files if b"encrypted_data" not in (data := path.read_bytes())]
    assert len(readable) > 20
    for data in readable:
        refuse_mistakes(codec.load(data))


def test_an_unreadable_state_is_judged_by_its_last_record(sk):
    path = sk.write("terraform.tfstate", state(A, B))
    sk("backup")
    file = sk.write("new.json", state(A, serial=2))
    path.write_text("{")
    assert "1 live object: t.b" in sk.refuses("push", file, "--yes")
    path.write_text('{"version": 5}')
    assert "cannot tell" in sk.refuses("push", file, "--yes", "--force")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(sk, encoding):
    path, new = sk.write("terraform.tfstate", state(A)), state(A, B, serial=2)
    sk("push", sk.write("new.json", new.decode().replace("\n", "\r\n").encode(encoding)), "--yes")
    assert same_but_for_serial(path.read_bytes(), new)


def test_a_forced_copy_says_what_it_overrules(sk):
    sk.write("terraform.tfstate", state(A, serial=5))
    older = sk("copy", sk.write("old.json", state(B)), ".", "--force", "--yes").stderr
    assert "the source is older" in older and "forget 1 live object: t.a" in older
    assert (
        "lineage"
        in sk("copy", sk.write("o.json", state(B, lineage="o")), ".", "--force", "--yes").stderr
    )


@pytest.mark.slow
def test_terraform_goes_on_from_a_pushed_state_on_s3(sk, bucket):
    place, two = bucket.place(), 'resource "null_resource" "a" {\ncount = 2\n}\n'
    tf = (
        Terraform(sk, "1.15")
        .write(place.backend_block("1.15"), "backend.tf")
        .write(two)
        .init()
        .apply()
    )
    first = place.get()
    tf.write(two.replace("2", "3")).apply()
    errored = sk.write("errored.tfstate", place.get())
    place.put(first)
    verify = "--yes", "--verify", "--binary", tf.binary
    tf.write(two)
    assert "would destroy null_resource.a[2]" in sk.refuses("push", errored, *verify)
    assert place.get() == first and not place.is_locked()
    tf.write(two.replace("2", "3"))
    sk("push", errored, *verify)
    assert tf.plan() == 0
