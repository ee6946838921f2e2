"""Any change can be a step: what a step records is shown and written, and all else is refused."""

import json
import sys

import pytest

from lab.states import corpus, instance, objects, resource, state

# statekit with one more step, whose body is the first argument. `statekit rm` runs it.
WITH_A_STEP = """
import sys
from msgspec.structs import replace
from statekit.address.pattern import parse_instance
from statekit.cli import main
from statekit.state.text import with_field
from statekit.playbook.steps import STEPS

body = sys.argv.pop(1)

class Trial:
    def run(self, scope):
        draft, a, b = scope.draft, parse_instance("t.a"), parse_instance("t.b")

        def edited(name, value, **model):
            return replace(draft.state[a], entries=draft.state[a].entries_with(name, value), **model)

        def unrecorded(new):
            draft.state.edit(a.resource).instances[None] = new

        exec(body)

STEPS["remove"] = lambda spec: Trial()
main()
"""
OUTPUTS = {"kept": {"value": 1, "type": "number"}, "old": {"value": "x", "type": "string"}}
BEFORE = state(resource("t.a", instance(None, {"id": "1", "size": 1})), outputs=OUTPUTS)
GROW = "edited('attributes', {'id': '2', 'size': 2})"
OUTPUT = "{'value': 'y', 'type': 'string'}"


def run_step(sk, body, before=BEFORE, code=0):
    path = sk.write("terraform.tfstate", before)
    done = sk.run(
        sys.executable,
        "-c",
        WITH_A_STEP,
        body,
        "rm",
        "t.a",
        "--yes",
        "--json",
        "--no-verify",
        code=code,
    )
    (result,) = json.loads(done.stdout)["states"]
    assert (path.read_bytes() != before) == (result["status"] == "changed")
    return result, path.read_bytes()


def summary(result):
    return [
        (c["action"], c.get("address") or c["to"], *(a["path"] for a in c.get("attributes", ())))
        for c in result["changes"]
    ]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"draft.update(a, {GROW})", [("update", "t.a", "id", "size")]),
        (
            f"draft.update(a, {GROW}); draft.move({{a: b}})",
            [("move", "t.b"), ("update", "t.b", "id", "size")],
        ),
        ("draft.update(a, edited('status', 'tainted'))", [("update", "t.a", "(tainted)")]),
        (
            "draft.update(a, edited('create_before_destroy', True))",
            [("update", "t.a", "(create_before_destroy)")],
        ),
        (
            "draft.update(a, edited('dependencies', ['t.z'], dependencies=('t.z',)))",
            [("update", "t.a", "(dependencies)")],
        ),
        ("draft.update(a, edited('schema_version', 0))", []),
        (f"draft.set_outputs(dict(old={OUTPUT}))", [("update", "output.old", "value")]),
        (
            "draft.set_outputs(dict(old={'value': 'x', 'type': 'string', 'sensitive': True}))",
            [("update", "output.old", "(sensitive)")],
        ),
        (
            f"draft.set_outputs(dict(old=None)); draft.set_outputs(dict(new={OUTPUT}))",
            [("add", "output.new"), ("remove", "output.old")],
        ),
    ],
)
def test_a_recorded_edit_is_shown(sk, body, expected):
    assert summary(run_step(sk, body)[0]) == expected


def test_a_recorded_edit_is_written_and_rolled_back_but_not_reverted(sk):
    _, after = run_step(sk, f"draft.update(a, {GROW}); draft.set_outputs(dict(new={OUTPUT}))")
    assert objects(after)["t.a"]["attributes"] == {"id": "2", "size": 2}
    assert list(json.loads(after)["outputs"]) == ["kept", "new", "old"]
    run = sk.one("history")["runs"][0]["run"]
    assert "changed t.a" in sk.refuses("revert", run, "--yes")
    assert len(sk.one("rollback", "--yes")["changes"]) == 2


def test_an_output_of_format_3_can_be_edited(sk):
    result, after = run_step(sk, f"draft.set_outputs(dict(new={OUTPUT}))", corpus("v3-edge"))
    assert summary(result) == [("add", "output.new")]
    assert json.loads(after)["modules"][0]["outputs"]["new"]["value"] == "y"


@pytest.mark.parametrize("beside_a_move", [False, True])
@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("unrecorded(edited('attributes', {'id': '1', 'size': 2}))", "was altered"),
        ("unrecorded(edited('dependencies', ['t.z']))", "the dependencies of"),
        (f"draft.state.set_outputs(dict(old={OUTPUT}))", "output.old was altered"),
        ("draft.state.set_outputs(dict(old=None))", "output.old was altered"),
        (
            "draft.state.fields = with_field(draft.state.fields, 'lineage', 'x')",
            "the field lineage",
        ),
    ],
)
def test_an_edit_that_was_not_recorded_is_refused(sk, body, problem, beside_a_move):
    result, _ = run_step(sk, body + "; draft.move({a: b})" * beside_a_move, code=1)
    assert problem in result["findings"][0]["message"]
