"""The check on every write does not trust the code that made the new bytes."""

import sys

import pytest

from lab.states import instance, resource

# statekit with a fault in its writer, and without the drafts' own accounting, which would see it.
FAULTY = """
import json, sys
from statekit.cli import main
from statekit.playbook.edit import accounting
from statekit.state import codec

fault, dump = sys.argv.pop(1), codec.dump

def faulty_dump(state):
    document = json.loads(dump(state))
    exec(fault, {"found": document["resources"]})
    return json.dumps(document, indent=2).encode()

codec.dump = faulty_dump
for module in list(sys.modules.values()) if sys.argv.pop(1) else ():
    if "account_for" in vars(module):
        module.account_for = lambda *_: None
main()
"""


@pytest.mark.parametrize(
    ("fault", "step"),
    [
        ("found.pop(0)", "move: {from: t.z, to: t.zz}"),
        ("found.pop(0)", "remove: {address: t.z}"),
        ("found[0]['instances'].pop()", "move: {from: t.z, to: t.zz}"),
        ("found.append({**found[1], 'name': 'twice'})", "move: {from: t.z, to: t.zz}"),
        ("found[1]['instances'][0]['attributes']['id'] = 'other'", "move: {from: t.z, to: t.zz}"),
        ("found.append({**found[1], 'name': 'z'})", "remove: {address: t.z}"),
        ("found[1]['instances'][0]['attributes']['id'] = 'other'", "remove: {address: t.z}"),
        (
            "found[:] = [r for r in found if r['name'] != 'z']",
            "move: {from: t.z, to: t.z, into: b.tfstate}",
        ),
    ],
)
def test_a_faulty_writer_is_caught(sk, estate, fault, step):
    deposed = resource("t.a", instance(), instance(None, {"id": "old"}, deposed="00000001"))
    same_id = (resource(f"t.{name}", instance(None, {"id": "same"})) for name in "yz")
    estate.create(a=[deposed, *same_id], b="own")
    before = [estate.path(name).read_bytes() for name in "ab"]
    apply = ("apply", sk.playbook(step), "-s", "a.tfstate", "--yes")
    assert (
        "does not conserve objects"
        in sk.run(sys.executable, "-c", FAULTY, fault, "1", *apply, code=1).stderr
    )
    assert [estate.path(name).read_bytes() for name in "ab"] == before


def test_an_altered_attribute_is_caught_by_the_accounting(sk, estate):
    estate.create(a="x y")
    fault, move = (
        "found[0]['instances'][0]['attributes']['size'] = 1",
        ("mv", "t.y", "t.z", "-s", "a.tfstate", "--yes"),
    )
    assert (
        "t.x was altered" in sk.run(sys.executable, "-c", FAULTY, fault, "", *move, code=1).stderr
    )
