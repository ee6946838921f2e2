"""A template decodes only part of a state, and still refuses every copy of a secret."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.findings import refusal
from lab.states import instance, resource, state
from statekit.diff.origins import possible_origins
from statekit.diff.secrets import Secrets
from statekit.state.codec import load

REKEY = "rekey: {address: %s, key: '{{ attributes.name }}'}"
BULK = resource("t.bulk", instance(None, {"text": "." * 60_000}))  # Makes a scan worth its cost.


def holding(password, *names, more=()):
    users = (instance(number, {"name": name}) for number, name in enumerate(names))
    vault = resource("t.vault", instance(None, {"login": {"password": password}}))
    return state(vault, resource("t.a", *users), BULK, *more)


def origins(loaded, text):
    return set(map(str, possible_origins(loaded, set(loaded.resources), {text})))


@pytest.mark.parametrize(
    ("password", "name"),
    [
        ("h0rs", "h0rs"),
        ("c0rrect-h0rse", "c0rrect-h0rse"),
        ("c0rrect-", "user-c0rrect-"),
        (123456789, "pin-123456789-x"),
        (-4321, "-4321"),
        (4321, 4321),
        ("12345678abc", "x12345678abc"),
        ("c0rrect h0rse/", "x-c0rrect%20h0rse%2F"),
        ("<c0rrect&h0rse>", "<c0rrect&h0rse>"),
        ("pässwörter", "pässwörter"),
    ],
)
def test_a_copy_in_a_later_instance_is_refused(sk, password, name):
    sk.write("terraform.tfstate", holding(password, "ann", name))
    assert "t.a[1]: attributes.name is a secret" in sk.refuses("plan", sk.playbook(REKEY % "t.a"))


@pytest.mark.parametrize(
    "stored", [r"c0\/rect-h0rse", r"c0\u002Frect-h0rse", r"\u00630/rect-h0rse"]
)
def test_an_original_with_escapes_that_terraform_does_not_write(sk, stored):
    data = holding("PASSWORD", "c0/rect-h0rse").replace(b"PASSWORD", stored.encode())
    sk.write("terraform.tfstate", data)
    assert "is a secret" in sk.refuses("plan", sk.playbook(REKEY % "t.a"))


@pytest.mark.parametrize(
    "first",
    [
        ["move: {from: t.vault, to: t.safe}"],
        ["remove: {address: t.vault}"],
        ["unset: {address: t.vault, attributes: [login]}"],
        [REKEY % "t.b0", "remove: {address: t.vault}"],
        [REKEY % f"t.b{number}" for number in range(5)],
        [REKEY % "t.b0", "set: {address: t.b0, attributes: {name: c0rrect-h0rse}}", REKEY % "t.b0"],
    ],
    ids=[
        "moved",
        "forgotten",
        "unset",
        "forgotten later",
        "after many templates",
        "set since the last template",
    ],
)
def test_earlier_steps_hide_no_original(sk, first):
    others = [resource(f"t.b{n}", instance(0, {"name": f"harmless-{n}"})) for n in range(5)]
    is_set = any(step.startswith("set") for step in first)
    sk.write("terraform.tfstate", holding("c0rrect-h0rse", "c0rrect-h0rse", more=others))
    steps = first if is_set else [*first, REKEY % "t.a"]
    assert "is a secret" in refusal(sk, "plan", sk.playbook(*steps))[1]


def test_nor_does_an_earlier_playbook_of_the_same_run(sk):
    sk.write("terraform.tfstate", holding("c0rrect-h0rse", "c0rrect-h0rse"))
    sk.playbook("remove: {address: t.vault}", name="migrations/1.yaml")
    step = "rekey: {address: t.a, key_from: t.a, key: '{{ attributes.name }}'}"
    sk.playbook(step, name="migrations/2.yaml")
    assert "is a secret" in sk.refuses("plan", "migrations")


def test_nor_does_an_upgrade(sk):
    flat = {
        "t.vault": {"id": "1", "password": "c0rrect-h0rse"},
        "t.a": {"id": "2", "name": "c0rrect-h0rse"},
    }
    resources = {
        name: {
            "type": "t",
            "provider": "provider.null",
            "primary": {"id": found["id"], "attributes": found},
        }
        for name, found in flat.items()
    }
    modules = [{"path": ["root"], "outputs": {}, "resources": resources}]
    sk.write("terraform.tfstate", json.dumps({"version": 3, "serial": 1, "modules": modules}))
    steps = "remove: {address: t.vault}", "upgrade: {to: 0.12}", REKEY % "t.a"
    assert "is a secret" in sk.refuses("plan", sk.playbook(*steps))


def test_a_resource_with_other_values_is_not_decoded():
    loaded = load(holding("c0rrect-h0rse", "user-0001"))
    assert origins(loaded, "user-0001") == {"t.a"}
    assert origins(loaded, "user-0001" * 100) == {"t.a", "t.bulk", "t.vault"}  # Too long to scan.


texts = st.text('ab1-/ %"\\é', max_size=12)


@settings(max_examples=300)
@given(texts | st.integers(-(10**10), 10**10), texts, texts, st.data())
def test_no_resource_is_left_out_whose_secret_would_be_found(password, before, after, data):
    loaded = load(holding(password))
    secrets = Secrets.of(loaded)
    spelling = data.draw(st.sampled_from([*sorted(secrets.values), json.dumps(password)]))
    for text in (spelling, before + spelling, before + spelling + after):
        left_out = "t.vault" not in origins(loaded, text)
        assert not (left_out and secrets.is_revealed_by(text) != Secrets().is_revealed_by(text))
