"""A URL that names other locks than those that Terraform takes."""

import pytest

from lab.places import RIVAL
from lab.quirks import refusal
from lab.states import BEFORE
from lab.terraform import Terraform

pytestmark = pytest.mark.slow
REMOVE = ("rm", "random_id.single", "--yes", "-s")


@pytest.fixture
def named(bucket):
    """One state, by each choice of locks."""
    choices = {"table": (1, 0), "file": (0, 1), "both": (1, 1), "neither": (0, 0)}
    found = {name: bucket.place(table=t, lock_file=f) for name, (t, f) in choices.items()}
    found["both"].put(BEFORE)
    return found


def test_a_lock_file_that_the_url_does_not_name_stops_the_write(sk, named):
    table, file = named["table"], named["file"]
    file.lock()
    assert RIVAL["Who"] in sk.refuses(*REMOVE, table.location, code=3)
    sk.refuses(*REMOVE, named["neither"].location, "--allow-unlocked", code=3)
    sk.refuses("freeze", table.location, "--reason", "r", code=3)
    assert (table.get(), named["both"].locks()) == (BEFORE, [False, True])
    assert not list(sk.store.glob("records/*/*"))
    sk("unlock", table.location, "--id", RIVAL["ID"], "--yes")
    assert not file.is_locked()


def test_a_lock_file_that_is_taken_at_the_prompt_stops_the_write(sk, named):
    with sk.at_prompt("rm", "random_id.single", "-s", named["table"].location, code=3):
        named["file"].lock()
    assert (named["table"].get(), named["both"].locks()) == (BEFORE, [False, True])


def test_a_role_that_may_not_read_the_lock_file_still_sees_it(sk, proxied):
    place, proxy = proxied("dynamodb")
    place.put(BEFORE)
    (file := place.bucket.place(table=False)).lock()
    proxy.reset(lambda _, r: r.path.endswith("/terraform.tfstate.tflock") and refusal(403, "403"))
    sk.refuses(*REMOVE, place.location, code=3)
    file.unlock()
    sk(*REMOVE, place.location)


def test_a_url_that_lacks_a_lock_of_an_earlier_run_is_refused(sk, named):
    both, weaker = named["both"], named["file"].location
    lacking = f"with dynamodb_table={both.table}, which"
    sk("backup", both.location)
    assert "missing here" not in sk(*REMOVE, both.location, "--dry-run").stderr
    sk("backup", named["neither"].location)
    sk(
        "apply",
        book := sk.playbook("taint: {address: random_id.single}"),
        "-s",
        weaker,
        "--mark-applied",
    )
    for flags in (["--dry-run"], []):
        assert lacking in sk.refuses(*REMOVE, weaker, *flags)
    assert (both.get(), both.is_locked()) == (BEFORE, False)
    assert lacking in sk("plan", book, "-s", weaker).stderr
    assert lacking in sk(*REMOVE, weaker, "--allow-unlocked").stderr
    assert "missing here" not in sk("rollback", "-s", weaker, "--yes").stderr


def test_a_freeze_takes_the_known_locks_and_a_run_through_it_must_name_them(sk, named):
    weaker = named["file"].location
    sk("freeze", named["both"].location, "--reason", "r")
    assert "the freeze reached this state" in sk.refuses(*REMOVE, weaker, "--during-freeze")
    sk("unfreeze", weaker, "--yes")
    sk("freeze", weaker, "--reason", "r")
    assert "holds none of the locks" in sk.refuses(
        *REMOVE, named["table"].location, "--during-freeze"
    )
    unlocked = *REMOVE, named["neither"].location, "--during-freeze", "--allow-unlocked"
    assert "with the freeze's locks" in sk.refuses(*unlocked, code=3)
    sk("unfreeze", weaker, "--yes")
    sk("backup", named["table"].location)
    sk("freeze", weaker, "--reason", "r")
    assert named["both"].locks() == [True, True]


@pytest.mark.parametrize("is_initialised", [True, False])
def test_a_url_that_lacks_a_lock_of_its_folder_is_refused(sk, bucket, named, is_initialised):
    tf = Terraform(sk, "1.15", "app").write(named["table"].backend_block("1.15"))
    if is_initialised:
        tf.init()
    blue, other = (bucket.place(k, table=False) for k in (f"env:/blue/{named['file'].key}", "x"))
    for place in (blue, other):
        place.put(BEFORE)
    for place in (named["file"], blue):
        said = sk.refuses(*REMOVE, place.location, cwd=tf.path)
        assert f"current folder reached this state with dynamodb_table={bucket.table}" in said
        assert place.get() == BEFORE
    sk(*REMOVE, other.location, cwd=tf.path)


def test_a_folder_that_gave_up_a_lock_needs_no_flag(sk, named):
    sk(*REMOVE, named["both"].location)
    Terraform(sk, "1.15", "app").write(named["file"].backend_block("1.15")).init()
    sk("rollback", "-s", "app", "--yes", "--dry-run")
    sk("backup", "app")
    sk("rollback", "-s", named["file"].location, "--yes")
