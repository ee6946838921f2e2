"""Servers that fail, at each request of a run."""

import json
import shutil
from itertools import cycle, product

import pytest

from lab.faults import FAULTS
from lab.make_state import make_state
from lab.places import CLOUDS, usually
from lab.postgres import FaultyBinary
from lab.states import BEFORE, REKEY_PLAYBOOK, objects, same_but_for_serial, serial_of, with_serial

pytestmark = pytest.mark.slow
KINDS = "s3", "gitlab", *CLOUDS


def is_read(request):
    return request.command in ("GET", "HEAD") or "GetItem" in request.headers.get(
        "X-Amz-Target", ""
    )


@pytest.mark.parametrize(
    ("kind", "fault"),
    usually([("s3", "refused"), *product(KINDS, ["lost"])], [*product(KINDS, ["refused", "lost"])]),
)
def test_a_run_survives_a_fault_at_every_request(sk, proxied, kind, fault):
    """Every second request is spoilt, so each that the run needs is retried or looked into."""
    place, proxy = proxied(kind)
    place.put(BEFORE)
    faults = cycle([each for each in FAULTS if (each == "lost") == (fault == "lost")])
    turns = cycle([True, False])
    # A download that is redirected takes two requests for each try.
    proxy.reset(lambda _, r: not r.path.startswith("/signed/") and next(turns) and next(faults))
    sk("apply", REKEY_PLAYBOOK, "-s", place.location, "--yes")
    sk("apply", REKEY_PLAYBOOK, "-s", expected := sk.write("expected", BEFORE), "--yes")
    assert place.get() == expected.read_bytes()
    assert (place.is_locked(), place.is_consistent()) == (False, True)


@pytest.mark.parametrize(
    ("kind", "fault", "where"),
    usually(
        [("gitlab", "outage", "any"), *((kind, "outage", "writes") for kind in ("s3", *CLOUDS))],
        [
            *product(KINDS, (*FAULTS, "outage"), ["any"]),
            *product(("s3", *CLOUDS), ["outage"], ["writes"]),
        ],
    ),
)
def test_a_fault_at_any_request_leaves_the_state_before_or_after(sk, proxied, kind, fault, where):
    """One spoilt request is retried. In an outage that one lands, and no later one does."""
    place, proxy = proxied(kind)
    apply = ("apply", REKEY_PLAYBOOK, "-s", place.location, "--yes", "--again")
    place.put(BEFORE)
    sk(*apply)
    after, written = place.get(), set()
    for spoilt in [n for n, r in enumerate(proxy.requests, 1) if where == "any" or not is_read(r)]:
        before = with_serial(BEFORE, serial_of(place.get()) + 1)
        place.put(before)
        if fault == "outage":
            # A status that no client retries keeps the test from waiting out each backoff.
            proxy.reset(
                lambda n, _, at=spoilt: "lost" if n == at else (501, b"") if n > at else None
            )
        else:
            proxy.reset(lambda n, _, at=spoilt: fault if n == at else None)
        code = sk(*apply, code=None).returncode
        assert code == 0 or fault == "outage"
        proxy.reset()
        if code:
            sk("recover", "--yes")
        is_after = place.get() == with_serial(after, serial_of(before) + 1)
        assert is_after or place.get() == before
        assert code in ((0, 4) if is_after else (1, 4))
        assert (place.is_locked(), place.is_consistent()) == (False, True), spoilt
        written.add(is_after)
    assert written == ({True, False} if fault == "outage" else {True})


@pytest.mark.parametrize("kind", usually(["s3"], ["s3", "gitlab"]))
def test_a_thousand_moves_take_as_many_requests_as_one(sk, proxied, kind):
    place, proxy = proxied(kind)
    place.put(make_state(10_000))
    sk("mv", "aws_iam_user.member[0]", "aws_iam_user.member[5000]", "-s", place.location, "--yes")
    one = len(proxy.requests)
    proxy.reset()
    done = sk.one(
        "mv", "aws_iam_user.member", "aws_iam_user.renamed", "-s", place.location, "--yes"
    )
    assert (len(done["changes"]), done["serial"], len(proxy.requests)) == (1000, 3, one)


def test_a_rival_that_writes_without_the_lock_is_not_overwritten(sk, proxied):
    place, proxy = proxied("seaweedfs")
    place.put(BEFORE)

    def write_first(number, request):
        if request.command == "PUT" and request.path.endswith(".tfstate"):
            place.put(with_serial(BEFORE, 50))

    proxy.reset(write_first)
    assert "without the lock" in sk.refuses("apply", REKEY_PLAYBOOK, "-s", place.location, "--yes")
    assert (place.get(), place.is_locked()) == (with_serial(BEFORE, 50), False)


def test_rate_limits_slow_a_run_and_do_not_fail_it(sk, proxied):
    place, proxy = proxied("gitlab")
    place.put(BEFORE)
    proxy.reset(lambda number, _: "429" if number % 5 else None)
    sk("apply", REKEY_PLAYBOOK, "-s", place.location, "--yes")
    assert not same_but_for_serial(place.get(), BEFORE)


def test_a_write_whose_reply_was_lost_is_read_and_not_sent_again(sk, proxied):
    place, proxy = proxied("gitlab")
    place.put(BEFORE)

    def is_write(request):
        return request.command == "POST" and "serial" in json.loads(request.body)

    proxy.reset(lambda _, request: "lost" if is_write(request) else None)
    sk("apply", REKEY_PLAYBOOK, "-s", place.location, "--yes")
    assert sum(map(is_write, proxy.requests)) == 1


# Edits that change no attribute, so that a pulled state is alike before and after them.
FIELDS = {
    "schema_version": 7,
    "private": "bmV3",
    "dependencies": ["null_resource.earlier"],
}


def edit_of(sk, place, field):
    edited = json.loads(with_serial(BEFORE, serial_of(place.get()) + 1))
    next(r for r in edited["resources"] if r["name"] == "single")["instances"][0][field] = FIELDS[
        field
    ]
    return (
        "push",
        sk.write("edited", json.dumps(edited)),
        "-s",
        place.location,
        "--yes",
        "--allow-unlocked",
    )


def has_edit(place, field):
    return objects(place.get())["random_id.single"].get(field) == FIELDS[field]


def outcomes(sk, place):
    return [run["outcome"] for run in sk.one("history", place.location)["runs"]]


def test_a_push_that_is_refused_or_ignored_is_not_done(sk, place_of):
    place, binary = place_of("pg"), FaultyBinary(sk)
    place.put(BEFORE)
    place.lock()
    assert "the state is locked" in sk.refuses(*edit_of(sk, place, "dependencies"), code=3)
    place.unlock()
    binary.reset("push", "ignored")
    assert "not what was written" in sk.refuses(*edit_of(sk, place, "private"))
    binary.reset()
    place.refuse_writes()
    assert "violates check constraint" in sk.refuses(*edit_of(sk, place, "schema_version"))
    assert (place.get(), outcomes(sk, place)) == (BEFORE, ["unwritten"] * 3)


@pytest.mark.parametrize("fault", ["dropped", "outage"])
def test_a_fault_at_any_pull_or_push_leaves_the_state_as_the_history_says(sk, place_of, fault):
    place, binary = place_of("pg"), FaultyBinary(sk)
    place.put(BEFORE)
    binary.reset("push", "lost")
    sk(*(edit := edit_of(sk, place, "schema_version")))
    assert has_edit(place, "schema_version")
    written = set()
    for spoilt in range(1, binary.calls.index("state push") + 3):
        shutil.rmtree(sk.store, ignore_errors=True)
        place.put(BEFORE)
        binary.reset(spoilt, fault)
        code = sk(*edit, code=None).returncode
        binary.reset()
        if code == 4:
            sk("recover", "--yes")
        is_after = has_edit(place, "schema_version")
        assert code in ((0, 4) if is_after else (1, 4)), spoilt
        assert is_after or place.get() == BEFORE
        assert bool(list(sk.store.glob("records/*/*.written.json"))) == is_after, spoilt
        written.add(is_after)
    assert written == {True, False}
