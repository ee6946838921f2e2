"""A template decodes only part of a state, and still refuses every copy of a secret."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.findings import refusal
from lab.states import instance, resource, state
from statekit.diff.origins import cannot_be_origins
from statekit.diff.secrets import Secrets
from statekit.state.codec import load

REKEY = "rekey: {address: %s, key: '{{ attributes.name }}'}"


def holding(password, *names, more=()):
    users = (instance(number, {"name": name}) for number, name in enumerate(names))
    vault = resource("t.vault", instance(None, {"login": {"password": password}}))
    return state(vault, resource("t.a", *users), *more)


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
        [REKEY % "t.b0", "remove: {address: t.vault}"],
        [REKEY % f"t.b{number}" for number in range(5)],
        [REKEY % "t.b0", "set: {address: t.b0, attributes: {name: c0rrect-h0rse}}", REKEY % "t.b0"],
    ],
    ids=["moved", "forgotten", "after many templates", "set since the last template"],
)
def test_earlier_steps_hide_no_original(sk, first):
    others = [resource(f"t.b{n}", instance(0, {"name": f"harmless-{n}"})) for n in range(5)]
    is_set = any(step.startswith("set") for step in first)
    sk.write("terraform.tfstate", holding("c0rrect-h0rse", "c0rrect-h0rse", more=others))
    steps = first if is_set else [*first, REKEY % "t.a"]
    assert "is a secret" in refusal(sk, "plan", sk.playbook(*steps))[1]


def test_a_resource_with_other_values_is_not_decoded():
    found = cannot_be_origins(load(holding("c0rrect-h0rse", "user-0001")), {"user-0001"})
    assert list(map(str, found)) == ["t.vault"]


texts = st.text('ab1-/ %"\\é', max_size=12)


@settings(max_examples=300)
@given(texts | st.integers(-(10**10), 10**10), texts, texts, st.data())
def test_no_resource_is_left_out_whose_secret_would_be_found(password, before, after, data):
    loaded = load(holding(password))
    secrets = Secrets.of(loaded)
    spelling = data.draw(st.sampled_from([*sorted(secrets.values), json.dumps(password)]))
    for text in (spelling, before + spelling, before + spelling + after):
        left_out = "t.vault" in map(str, cannot_be_origins(loaded, {text}))
        assert not (left_out and secrets.is_revealed_by(text) != Secrets().is_revealed_by(text))
