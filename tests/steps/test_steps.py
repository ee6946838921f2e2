"""What each step does, on the smallest state that shows it."""

import json

import pytest

import statekit
from lab.states import NULL, corpus, encode, ids, instance, objects, resource, state
from statekit.address.pattern import parse_instance
from statekit.playbook.edit.accounting import account_for
from statekit.playbook.edit.draft import Draft
from statekit.state import codec

AWS = 'provider["registry.terraform.io/hashicorp/aws"]'


@pytest.fixture
def run(sk):
    """Gives the new state's bytes and the findings. With no `before`, goes on from the last."""

    def apply(before, *steps, **options):
        path = sk.write("terraform.tfstate", before) if before else sk.folder / "terraform.tfstate"
        statekit.backup()  # Or the store could not tell whether a swap has run.
        result = statekit.apply(sk.playbook(*steps), **options)
        return path.read_bytes(), "\n".join(map(str, result.states[0].findings))

    return apply


def named(*names):
    return [instance(number, {"name": name}) for number, name in enumerate(names)]


@pytest.mark.parametrize(
    ("resources", "step", "expected"),
    [
        ([("t.a", 0, 1)], "move: {from: t.a, to: t.b}", {"t.b[0]": "a-0", "t.b[1]": "a-1"}),
        ([("t.a", 0)], "move: {from: t.a, to: 't.a[\"x\"]'}", {'t.a["x"]': "a-0"}),
        (
            [("t.a", 0, 1)],
            "move: {pairs: {'t.a[0]': 't.a[1]', 't.a[1]': 't.a[0]'}}",
            {"t.a[0]": "a-1", "t.a[1]": "a-0"},
        ),
        (
            [("t.a", 0), ("t.b", 1)],
            "move: {from: t.a, to: t.b}",
            {"t.b[0]": "a-0", "t.b[1]": "b-1"},
        ),
        (
            [("t.a", "x")],
            "move: {from: 't.a[*]', to: 'module.m[*].t.this'}",
            {'module.m["x"].t.this': "a-x"},
        ),
        (
            [("t.old_a",), ("module.m.t.old_b",)],
            "move: {from: t.old_*, to: t.new_*}",
            {"t.new_a": "old_a-only", "module.m.t.old_b": "old_b-only"},
        ),
        (
            [("t.a",), ("module.m.t.a",)],
            "move: {from: '**.t.a', to: '**.t.b'}",
            {"t.b": "a-only", "module.m.t.b": "a-only"},
        ),
        ([("t.a", "*", "b")], "remove: {address: 't.a[\"*\"]'}", {'t.a["b"]': "a-b"}),
        ([("t.a", 0, "0")], "remove: {address: 't.a[0]'}", {'t.a["0"]': "a-0"}),
        (
            [("module.m[0].module.n.t.a",), ("module.mm.t.a",)],
            "remove: {address: module.m}",
            {"module.mm.t.a": "a-only"},
        ),
        (
            [("t.a", 0, 1, 2)],
            "remove: {address: t.a, exclude: ['t.a[0]'], where: key != 1}",
            {"t.a[0]": "a-0", "t.a[1]": "a-1"},
        ),
        (
            [("t.a", 0, 1, 2)],
            "rekey: {address: t.a, keys: [no, 010, 1.10, spare]}",
            {'t.a["no"]': "a-0", 't.a["010"]': "a-1", 't.a["1.10"]': "a-2"},
        ),
        (
            [("t.a", 1, 2)],
            "rekey: {address: t.a, as: count, keys: {1: 0, 2: 1}}",
            {"t.a[0]": "a-1", "t.a[1]": "a-2"},
        ),
        (
            [("t.a", "x", "y")],
            "rekey: {address: t.a, as: count, keys: [y, x]}",
            {"t.a[0]": "a-y", "t.a[1]": "a-x"},
        ),
        (
            [("t.a", *named("A b"))],
            "rekey: {address: t.a, key: \"{{ attributes.name | lower | regex_replace(' ', '-') }}\"}",
            {'t.a["a-b"]': "a-0"},
        ),
        (
            [("t.a", instance(0, {"values": "v"}))],
            'rekey: {address: t.a, key: "{{ attributes.values }}"}',
            {'t.a["v"]': "a-0"},
        ),
        (
            [("t.a", *named('x"].t.b["${y}'))],
            "move: {from: t.a, to: 't.a[\"{{ attributes.name }}\"]'}",
            {'t.a["x\\"].t.b[\\"${y}"]': "a-0"},
        ),
        (
            [
                ("t.a", instance(None, {"table": "rt-1"})),
                ("t.b", instance(None, {"table": "rt-2"})),
            ],
            "move: {from: 't.*', to: 't.r[\"{{ attributes.table }}\"]'}",
            {'t.r["rt-1"]': "a-only", 't.r["rt-2"]': "b-only"},
        ),
    ],
)
def test_step(run, resources, step, expected):
    assert ids(run(state(*(resource(*each) for each in resources)), step)[0]) == expected


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("move: {from: t.a, to: 't.c[\"x\"]'}", "2 instances of t.a"),
        ("move: {from: 't.a[0]', to: 't.a[1]'}", "already exists"),
        ("move: {from: t.a, to: u.a}", "never changes the type.*reimport"),
        ("move: {from: t.a, to: module.m}", "only one of them is a module"),
        ("move: {from: t.other, to: 't.a[5]'}", "different provider"),
        ("move: {from: 't.a[0]', to: 't.{{ attributes.path }}'}", "cannot stand in an address"),
        ("remove: {address: t.aa}", "nothing matches t.aa. Did you mean t.a"),
        ("remove: {address: 't.a[\"0\"]'}", r"There are: t.a\[0\]"),
        ("rekey: {address: t.a, keys: [x]}", r"no new key for t.a\[1\]"),
        ("rekey: {address: t.a, key: same}", "would collide"),
        (
            "rekey: {address: t.a, key: '{{ attributes.nmae }}'}",
            "nmae is not defined. Did you mean name",
        ),
        ("rekey: {address: t.a, key: '{{ attributes.nothing | lower }}'}", "nothing is null"),
        ("rekey: {address: t.a, key: '{{ attributes.password[:3] }}'}", "is a secret"),
        ("rekey: {address: t.a, key: '{{ attributes.url }}'}", "is a secret, or a copy"),
        ("rekey: {address: t.a, key: '{{ attributes | tojson }}'}", "secret|TypeError"),
        ("rekey: {address: t.a, key: '{{ key.__class__.__mro__ }}'}", "unsafe"),
        ("rekey: {address: t.a, as: count, keys: {0: a, 1: b}}", "not a whole number"),
        ("expect: {address: t.a, count: 3}", "expected 3 instances of t.a, and found 2"),
        ("replace_provider: {from: hashicorp/tls, to: acme/tls}", "nothing selected uses"),
    ],
)
def test_refusal(sk, run, step, message):
    def attributes(n):
        secret = f"hunter2-{n}-hunter2"
        return {
            "name": f"n{n}",
            "path": "a.b",
            "nothing": None,
            "password": secret,
            "url": f"db://{secret}@h",
        }

    before = state(
        resource("t.a", *(instance(n, attributes(n)) for n in (0, 1))),
        resource("t.other", provider=AWS),
    )
    with pytest.raises(statekit.StatekitError, match=message) as raised:
        run(before, step)
    assert "playbook.yaml:3, step 1" in str(raised.value)
    assert "hunter2" not in str(raised.value)
    assert (sk.folder / "terraform.tfstate").read_bytes() == before


def test_independent_errors_come_in_one_pass(run):
    with pytest.raises(statekit.StatekitError) as raised:
        run(state(resource("t.a")), "remove: {address: t.x}", "move: {from: t.a, to: u.a}")
    assert len(raised.value.diagnostics) == 2


def test_deposed_objects_travel_and_unknown_fields_survive(run):
    old = instance(0, {"id": "old"}, deposed="00000001", novel=[1.5])
    before = state({**resource("t.a", instance(0, status="tainted"), old), "novel": 1}, novel=2)
    after, _ = run(before.replace(b"1.5\n", b"1.50\n"), "move: {from: 't.a[0]', to: 't.b[\"x\"]'}")
    assert ids(after) == {'t.b["x"]': "a-0", 't.b["x"] 00000001': "old"}
    assert objects(after)['t.b["x"]']["status"] == "tainted"
    assert (after.count(b'"novel"'), after.count(b"1.50\n")) == (3, 1)


def test_dependants_name_the_new_address_and_keep_the_rest(run):
    dependant = resource("t.b", instance(dependencies=["t.a", "t.k"]))
    after, _ = run(state(resource("t.a"), dependant, resource("t.k")), "move: {from: t.a, to: t.c}")
    assert objects(after)["t.b"]["dependencies"] == ["t.c", "t.k"]


def test_a_split_resource_leaves_its_dependants_depending_on_both_halves(run):
    before = state(resource("t.a", 0, 1), resource("t.b", instance(dependencies=["t.a"])))
    after, _ = run(before, "move: {from: 't.a[1]', to: t.c}")
    assert objects(after)["t.b"]["dependencies"] == ["t.a", "t.c"]


def test_mixed_empty_and_digit_keys_warn_whoever_takes_the_risk(run, monkeypatch):
    monkeypatch.setenv("STATEKIT_VERIFY", "none")
    before = state(resource("t.a", 0, 1))
    assert "more than one kind" in run(before, "move: {from: 't.a[0]', to: 't.a[\"x\"]'}")[1]
    assert "the empty string" in run(before, "rekey: {address: t.a, keys: [a, '']}")[1]
    assert "strings of digits" in run(before, "rekey: {address: t.a, key: '{{ key }}'}")[1]


def test_a_bare_format_3_key_counts_as_index_0_and_a_string_key_asks_for_an_upgrade(run):
    before = corpus("v3-edge")
    with pytest.raises(statekit.StatekitError, match=r"format 3 cannot hold a string key.*upgrade"):
        run(before, "rekey: {address: random_shuffle.order, keys: {0: x}}")
    after, _ = run(before, "move: {from: 'random_shuffle.order[0]', to: 'random_shuffle.order[1]'}")
    assert json.loads(after)["version"] == 3
    assert "random_shuffle.order.1" in json.loads(after)["modules"][0]["resources"]
    after, _ = run(
        before, "upgrade: {to: 0.12}", "rekey: {address: random_shuffle.order, keys: {0: x}}"
    )
    assert 'random_shuffle.order["x"]' in objects(after)


@pytest.mark.parametrize(
    ("old", "fields", "new"),
    [
        ("module.m.provider.aws.east", "from: -/aws, to: hashicorp/aws", f"module.m.{AWS}.east"),
        ('provider["registry.terraform.io/-/aws"]', "from: -/aws, to: hashicorp/aws", AWS),
        (
            'provider["registry.opentofu.org/old/p"]',
            "from: old/p, to: new/p",
            'provider["registry.opentofu.org/new/p"]',
        ),
        (AWS, "from: hashicorp/aws, to: example.com/acme/aws", 'provider["example.com/acme/aws"]'),
        (f"module.m.{AWS}.east", "from: hashicorp/aws, alias: west, module: ''", f"{AWS}.west"),
    ],
)
def test_replace_provider_changes_only_what_is_selected(run, old, fields, new):
    before = state(resource("t.a", provider=old), resource("t.b", provider=old))
    after, _ = run(before, f"replace_provider: {{{fields}, only: t.a}}")
    assert [found["provider"] for found in objects(after).values()] == [new, old]


def test_no_namespace_is_assumed(run):
    with pytest.raises(statekit.StatekitError, match="does not assume"):
        run(
            state(resource("t.a", provider="provider.acme")),
            "replace_provider: {from: -/acme, to: acme}",
        )


def test_a_move_that_leaves_its_modules_provider_behind_warns(run):
    before = state(resource("module.m.t.a", provider=f"module.m.{NULL}"))
    assert "no longer in" in run(before, "move: {from: module.m.t.a, to: t.a}")[1]


def test_a_state_that_is_already_at_the_new_address_says_so_and_names_the_source(sk, run):
    sk.write("terraform.tfstate.backup", state(resource("t.old")))
    before = state(resource("t.new"), resource("t.k", "x"))
    steps = "move: {from: t.old, to: t.new}", "rekey: {address: t.k, keys: [x]}"
    after, findings = run(before, *steps, "remove: {address: t.gone, optional: true}")
    assert after == before
    assert findings.count("already applied") == 2
    assert "nothing matches t.old" in findings


SWAP = "rekey: {address: t.a, as: count, keys: {0: 1, 1: 0}}"


def test_history_stops_a_swap_from_running_twice_until_it_is_undone(sk, run):
    before = state(resource("t.a", 0, 1))
    swapped, _ = run(before, SWAP)
    again, findings = run(None, f"{SWAP}  # a comment changes nothing")
    assert (again, "--again" in findings) == (swapped, True)
    assert ids(run(None, SWAP, again=True)[0]) == ids(before)
    assert ids(run(before, SWAP)[0]) == ids(swapped)  # Restored from outside.
    statekit.rollback()
    assert ids(run(None, SWAP)[0]) == ids(swapped)


def test_a_swap_needs_again_where_history_cannot_vouch_for_it(sk, run):
    run(state(resource("t.a", 0, 1), resource("t.b")), "remove: {address: t.b}")
    assert "--again" in sk.refuses("apply", sk.playbook(SWAP), "--yes")
    in_ci = {"CI": "true", "STATEKIT_STORE": None}
    assert "--again" in sk.refuses("apply", sk.playbook(SWAP, name="new.yaml"), "--yes", env=in_ci)
    sk("apply", "new.yaml", "--yes", "--again", env={"STATEKIT_STORE": None})


def test_variables_come_from_the_playbook_then_a_file_then_the_command_line(sk):
    sk.write("terraform.tfstate", state(resource("t.a")))
    sk.write("vars.yaml", "b: file\nc: file\n")
    step = 'rekey: {address: t.a, key: "{{ vars.a }}-{{ vars.b }}-{{ vars.c }}"}'
    book = sk.playbook(step, rest="vars: {a: own, b: own, c: own}")
    sk("apply", book, "--var-file", "vars.yaml", "--var", "c=x=y", "--yes")
    assert sk.addresses() == ['t.a["own-file-x=y"]']


def test_an_output_that_holds_a_copy_of_a_resource_is_left_alone(run):
    kept = resource("t.kept")
    document = json.loads(
        state(kept, resource("t.a"), outputs={"o": {"value": [kept], "type": "dynamic"}})
    )
    after, _ = run(json.dumps(document, separators=(",", ":")).encode(), "remove: {address: t.a}")
    assert json.loads(after) == {**document, "serial": 2, "resources": [kept]}


@pytest.mark.parametrize(
    "spoil",
    [
        lambda document: document["resources"].pop(),
        lambda document: document["resources"][-1]["instances"][0]["attributes"].update(id="other"),
        lambda document: document["resources"][-1].update(name="renamed"),
        lambda document: document["resources"][0]["instances"].append(instance(7)),
    ],
    ids=["lost", "altered", "misplaced", "invented"],
)
def test_the_last_check_catches_bytes_that_the_changes_do_not_explain(spoil):
    draft = Draft("here", codec.load(state(resource("t.a", 0), resource("t.z"))))
    draft.move({parse_instance("t.a[0]"): parse_instance("t.a[1]")})
    written = codec.dump(draft.state)
    account_for(draft, [draft], codec.load(written, draft.state))
    spoil(document := json.loads(written))
    with pytest.raises(statekit.StatekitError, match="does not account for every object"):
        account_for(draft, [draft], codec.load(encode(document), draft.state))
