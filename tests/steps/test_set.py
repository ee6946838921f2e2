"""`set` and `unset`."""

import json
import re

import pytest

from lab.states import corpus, instance, objects, resource, same_but_for_serial, state

SECRET = "hunter2-Zq8xw"
ATTRIBUTES = {
    "delegation": [{"enabled": True, "name": "a"}, {"enabled": True, "name": "b"}],
    "id": "/subscriptions/1/resourcegroups/g",
    "note": None,
    "password": SECRET,
    "policy": '{"a":1}',
    "port": 80,
    "settings": [{"ratio": 0.1, "text": "<a&'b>"}],
    "tags": {"Old": "x", "a.b/c": "y"},
}
SOUND_ID = "/subscriptions/1/resourceGroups/h"
IDENTITY = {
    "identity_schema_version": 1,
    "identity": {"region": "wrong"},
    "private": "eyJrIjoxfQ==",
}
BEFORE = state(
    resource("t.a", instance(0, dict(ATTRIBUTES), **IDENTITY), instance(1, {"id": SOUND_ID})),
    resource("t.b", instance(None, dependencies=["t.a", "t.c"])),
)
FIX_CASE = """set: {address: '**.t.a', where: "'resourcegroups' in attributes.id", attributes:
      {id: "{{ attributes.id | replace('resourcegroups', 'resourceGroups') }}"}}"""


def applied(sk, *steps, before=BEFORE, flags=()):
    path = sk.write("terraform.tfstate", before)
    sk("backup")  # Some of these steps would change their own result.
    return sk.one("apply", sk.playbook(*steps), "--yes", *flags), path


def on_a(kind, keys):
    return f"{kind}: {{address: 't.a[0]', {keys}}}"


def paths(result):
    return {c["address"]: [a["path"] for a in c["attributes"]] for c in result["changes"]}


def test_only_the_id_with_the_wrong_case_is_corrected_and_no_other_byte(sk):
    before = BEFORE.replace(b"0.1", b"0.10000000000000000000010").replace(b'"x"', b'"\\u0078"')
    result, path = applied(sk, FIX_CASE, before=before)
    assert paths(result) == {"t.a[0]": ["id", "(identity_schema_version)", "(identity)"]}
    without_identity = re.sub(rb' *"identity_schema_version.*?},\n', b"", before, flags=re.DOTALL)
    assert same_but_for_serial(
        path.read_bytes(), without_identity.replace(b"resourcegroups", b"resourceGroups")
    )
    assert "already applied" in sk("apply", "playbook.yaml", "--again", "--yes").stdout
    assert "changed t.a[0]" in sk.refuses("revert", sk.one("history")["runs"][0]["run"], "--yes")
    sk("rollback", "--yes")
    assert same_but_for_serial(path.read_bytes(), before)


def test_a_condition_that_chooses_nothing_is_an_error_while_the_step_has_work_left(sk):
    sk.write("terraform.tfstate", BEFORE)
    typo = FIX_CASE.replace("'resourcegroups' in", "'resorcegroups' in")
    assert "leave nothing" in sk.refuses("apply", sk.playbook(typo), "--yes")


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("attributes: {port: 8080, policy: 010}", {"port": 8080, "policy": "010"}),
        ("attributes: {'tags[\"a.b/c\"]': true}", {"tags": {"Old": "x", "a.b/c": "true"}}),
        ("attributes: {port: '{{ attributes.port + 1 }}', policy: '{{ attributes.port }}'}", {"port": 81, "policy": "80"}),
        ("attributes: {'delegation[1].enabled': False}", {"delegation": [ATTRIBUTES["delegation"][0], {"enabled": False, "name": "b"}]}),
        ("json: {settings: '{{ attributes.settings[0] | tojson }}'}", {"settings": ATTRIBUTES["settings"][0]}),
        ("json: {note: '\"x\"', port: null, added: '[1]'}", {"note": "x", "port": None, "added": [1]}),
        ("json: {tags.New: '\"n\"', 'settings[1]': '{}'}", {"tags": {**ATTRIBUTES["tags"], "New": "n"}, "settings": [*ATTRIBUTES["settings"], {}]}),
        ("json: {port: 'true'}", {"port": True}),
    ],
)  # fmt: skip
def test_values_keep_their_type_unless_they_are_json(sk, keys, expected):
    _, path = applied(sk, on_a("set", keys))
    found = objects(path.read_bytes())["t.a[0]"]["attributes"]
    assert json.dumps(found, sort_keys=True) == json.dumps(ATTRIBUTES | expected, sort_keys=True)


def test_fields_are_set_in_their_place_and_a_schema_version_warns(sk):
    step = on_a("set", "fields: {schema_version: 2, create_before_destroy: true}")
    result, path = applied(sk, step)
    assert paths(result) == {"t.a[0]": ["(schema version 0 to 2)", "(create_before_destroy)"]}
    assert "no real plan has shown" in result["findings"][0]["message"]
    assert list(objects(path.read_bytes())["t.a[0]"])[-2:] == ["private", "create_before_destroy"]
    back = on_a("set", "fields: {schema_version: 0, create_before_destroy: false}")
    sk("apply", sk.playbook(back, name="back.yaml"), "--yes")
    assert same_but_for_serial(path.read_bytes(), BEFORE)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (on_a("set", "attributes: {prot: 1}"), "no attribute prot\n  Did you mean port?"),
        (on_a("set", "attributes: {delegation.0.name: x}"), "Did you mean delegation[0].name?"),
        (on_a("set", "attributes: {tags.a.b/c: x}"), 'tags["a.b/c"]'),
        (on_a("set", "attributes: {policy.a: 2}"), "policy is a string, and a path stops there"),
        (on_a("set", "attributes: {port: eighty}"), "must be a number"),
        (on_a("set", "attributes: {port: '010'}"), "must be a number"),
        (on_a("set", "attributes: {'delegation[0].enabled': 1}"), "must be true or false"),
        (on_a("set", "attributes: {note: x}"), "is null"),
        (on_a("set", "attributes: {tags: x}"), "is a map"),
        (on_a("set", "attributes: {'delegation[?].name': x}"), "is not the path"),
        (on_a("set", "attributes: {tags.Old: x}, json: {tags: '{}'}"), "is set twice"),
        (on_a("set", "json: {note: text}"), "not valid JSON"),
        (on_a("set", "json: {note: NaN}"), "not valid JSON"),
        (on_a("set", "json: {note: [1]}"), "Put the JSON in single quotes"),
        (on_a("set", "json: {note.a: '1'}"), "note is null"),
        (on_a("set", "json: {'settings[5]': '1'}"), "no attribute settings[5]"),
        (on_a("set", f"json: {{note: '{'[' * 199}{']' * 199}'}}"), "nests deeper"),
        (on_a("set", "fields: {schema_versoin: 1}"), "Did you mean schema_version?"),
        (on_a("set", "fields: {schema_version: -1}"), "whole number"),
        (on_a("set", "optional: true"), "`attributes`, `json`, `fields` or `from_code`"),
        ("set: {address: t.a, attributes: {port: 1}}", "t.a[1] has no attribute port"),
        (on_a("unset", "attributes: [tags.Odl]"), "Did you mean tags.Old?"),
        (on_a("unset", "fields: [attributes]"), "must be identity or"),
        ("unset: {address: t.b, dependencies: [t.x]}", "t.x is no dependency of t.b"),
    ],
)
def test_bad_input_changes_nothing(sk, step, message):
    sk.write("terraform.tfstate", BEFORE)
    said = sk.refuses("apply", sk.playbook(step), "--yes")
    assert message in said and SECRET not in said


@pytest.mark.parametrize(
    ("keys", "hidden"),
    [
        ("attributes: {policy: xyz}, sensitive: true", "xyz"),
        ("attributes: {policy: '{{ attributes.password | upper }}'}", SECRET.upper()),
        ("json: {note: '{{ {\"k\": attributes.password | reverse} | tojson }}'}", SECRET[::-1]),
        ("json: {note: '{{ attributes | tojson }}'}", SECRET),
    ],
)
def test_a_secret_value_is_masked_also_after_a_move_and_reaches_no_record(sk, keys, hidden):
    steps = on_a("set", keys), "move: {from: 't.a[0]', to: t.z}"
    result, path = applied(sk, *steps, flags=["--show-values"])
    assert result["changes"][1]["attributes"][0]["after"] == "(sensitive)"
    assert hidden not in json.dumps(result) and hidden in path.read_text()
    assert not any(hidden in file.read_text() for file in sk.store.glob("records/*/*"))


def test_a_sensitive_step_is_not_saved_and_its_template_is_not_quoted(sk):
    sk.write("terraform.tfstate", BEFORE)
    playbook = sk.playbook(on_a("set", "attributes: {policy: xyz}, sensitive: true"))
    assert "are sensitive" in sk.refuses("plan", playbook, "--out", "saved")
    sk("apply", playbook, "--yes")  # A saved plan holds a playbook that it skips, too.
    assert "are sensitive" in sk.refuses("plan", playbook, "--out", "saved")
    assert not (sk.folder / "saved").exists()
    sk.playbook(on_a("set", "attributes: {policy: 'xyz{{'}, sensitive: true"))
    assert "xyz" not in sk.refuses("plan", playbook)


def test_a_saved_plan_and_blocks(sk):
    path = sk.write("terraform.tfstate", BEFORE)
    assert "cannot express" in sk.refuses("plan", sk.playbook(FIX_CASE), "--format", "hcl")
    sk("plan", "playbook.yaml", "--out", "saved")
    assert "subscriptions" not in (sk.folder / "saved").read_text()
    sk("apply", "--plan", "saved", "--yes")
    assert b"resourcegroups" not in path.read_bytes()


def test_an_identity_is_shown_compared_and_cleared(sk):
    sk.write("before.tfstate", BEFORE)
    result, path = applied(
        sk, on_a("unset", "fields: [identity, private]"), flags=["--show-secrets"]
    )
    assert paths(result) == {"t.a[0]": ["(private data)", "(identity)"]}
    assert objects(path.read_bytes())["t.a[0]"].keys().isdisjoint({"identity", "private"})
    compared = sk("diff", "before.tfstate", ".", "--show-secrets").stdout
    shown = sk("show", "t.a[0]", "-s", "before.tfstate", "--show-secrets").stdout
    assert '(identity): {"region":"wrong"} -> (absent)' in compared
    assert '(identity) {"region": "wrong"}' in shown and "(private)" in shown
    assert IDENTITY["private"] not in json.dumps(result) + compared + shown
    assert "already applied" in sk("plan", "playbook.yaml", "--again").stdout


def test_unset_takes_out_what_some_instances_have(sk):
    steps = (
        "unset: {address: t.a, attributes: [tags.Old, 'delegation[0]', 'delegation[1]']}",
        "unset: {address: t.b, dependencies: [t.c]}",
    )
    result, path = applied(sk, *steps)
    assert list(paths(result)) == ["t.a[0]", "t.b"]
    after = objects(path.read_bytes())
    assert after["t.a[0]"]["attributes"] == ATTRIBUTES | {"delegation": [], "tags": {"a.b/c": "y"}}
    assert after["t.b"]["dependencies"] == ["t.a"]


def test_unset_breaks_a_cycle_that_runs_through_a_deposed_object(sk):
    old = instance(None, {"id": "old"}, deposed="00000001", dependencies=["t.b"])
    before = state(
        resource("t.a", None, old), resource("t.b", instance(None, dependencies=["t.a"]))
    )
    sk.write("terraform.tfstate", before)
    assert "`unset` step" in sk("doctor", code=1).stdout
    sk("apply", sk.playbook("unset: {address: t.a, dependencies: t.b}"), "--yes")
    sk("doctor")


def mark(index):
    step = {"type": "index", "value": {"value": index, "type": "number"}}
    return [{"type": "get_attr", "value": "items"}, step]


@pytest.mark.parametrize(
    ("step", "marks"),
    [
        ("unset: {address: t.a, attributes: ['items[0]']}", [mark(0)]),
        ("unset: {address: t.a, attributes: ['items[1]']}", []),
        ("unset: {address: t.a, attributes: ['items[2]']}", [mark(1)]),
        ("set: {address: t.a, attributes: {'items[1]': other}}", [mark(1)]),
    ],
)
def test_a_sensitive_mark_stays_with_its_value(sk, step, marks):
    marked = instance(None, {"items": ["a", "xyz", "c"]}, sensitive_attributes=[mark(1)])
    result, path = applied(sk, step, before=state(resource("t.a", marked)), flags=["--show-values"])
    assert objects(path.read_bytes())["t.a"]["sensitive_attributes"] == marks
    assert "xyz" not in json.dumps(result) + sk("show", "t.a").stdout


FLAT = {"id": "1", "l.#": "3", "l.0": "a", "l.1": "b", "l.2": "c", "s.#": "2", "s.77.k": "x", "s.123.k": "y", "tags.%": "2", "tags.a": "1", "tags.a.b": "2"}  # fmt: skip


@pytest.mark.parametrize("in_format", [3, 4])
@pytest.mark.parametrize(
    ("keys", "changed"),
    [
        ("set: {attributes: {id: 2, 's[1].k': z, 'tags[\"a.b\"]': 3}", {"id": "2", "s.123.k": "z", "tags.a.b": "3"}),
        ("unset: {attributes: [tags.a, 's[0]']", {"tags.%": "1", "tags.a": None, "s.#": "1", "s.77.k": None}),
        ("unset: {attributes: ['l[0]']", {"l.#": "2", "l.0": "b", "l.1": "c", "l.2": None}),
    ],
)  # fmt: skip
def test_flat_attributes(sk, in_format, keys, changed):
    before = json.loads(state(resource("t.a")))
    before["resources"][0]["instances"] = [{"schema_version": 0, "attributes_flat": FLAT}]
    if in_format == 3:
        entry = {"type": "t", "primary": {"id": "1", "attributes": FLAT}, "provider": "provider.t"}
        before = {
            "version": 3,
            "serial": 1,
            "modules": [{"path": ["root"], "resources": {"t.a": entry}}],
        }
    _, path = applied(sk, keys + ", address: t.a}", before=json.dumps(before))
    expected = {key: value for key, value in (FLAT | changed).items() if value}
    if in_format == 3:
        primary = json.loads(path.read_bytes())["modules"][0]["resources"]["t.a"]["primary"]
        assert primary == {"id": expected["id"], "attributes": expected}
    else:
        assert objects(path.read_bytes())["t.a"]["attributes_flat"] == expected
    assert "is flat" in sk.refuses("plan", sk.playbook("set: {address: t.a, json: {x: '1'}}"))


def test_an_object_that_is_still_to_be_imported_is_not_edited(sk):
    sk.write("terraform.tfstate", corpus("op-rekey.before-1.15.5"))
    sk.playbook("import: {to: random_id.new, id: p-9hUg}", name="m/1.yaml")
    sk.playbook("set: {address: random_id.new, attributes: {id: x}}", name="m/2.yaml")
    assert "cannot be edited yet" in sk.refuses("plan", "m")


def test_a_secret_that_the_playbook_spells_out_is_not_saved(sk):
    sk.write("terraform.tfstate", BEFORE)
    sk.playbook(on_a("set", "attributes: {password: '{{ vars.new }}'}"))
    assert "are sensitive" in sk.refuses(
        "plan", "playbook.yaml", "--var", "new=xyz", "--out", "saved"
    )
    assert not (sk.folder / "saved").exists()


def test_a_value_and_its_stored_type_go_on_agreeing(sk):
    typed = {"value": ["a", "b"], "type": ["tuple", ["string", "string"]]}
    sk.write("terraform.tfstate", state(resource("t.a", instance(0, {"input": typed}))))
    for step in (
        on_a("unset", "attributes: ['input.value[0]']"),
        on_a("set", "json: {'input.value[2]': '1'}"),
        on_a("set", "json: {input: '1'}"),
    ):
        assert "stored with its type" in sk.refuses("plan", sk.playbook(step))
    whole = """json: {input: '{"value": 1, "type": "number"}'}"""
    sk("plan", sk.playbook(on_a("set", "attributes: {'input.value[0]': c}"), on_a("set", whole)))


def test_a_path_that_leads_nowhere_is_told_the_way(sk):
    typed = {"value": {"env": "a"}, "type": ["object", {"env": "string"}]}
    sk.write("terraform.tfstate", state(resource("t.a", instance(0, {"input": typed, "tags": {}}))))
    for path, advice in [
        ("input.env", "input is stored with its type. Did you mean input.value.env?"),
        ("tags.Team", "`set` adds a new key to a map under `json`."),
    ]:
        assert advice in sk.refuses("plan", sk.playbook(on_a("set", f"attributes: {{{path}: b}}")))
    for step in ("attributes: {input.value.env: b}", """json: {tags.Team: '"b"'}"""):
        assert "1 to update" in sk("plan", sk.playbook(on_a("set", step))).stdout


def test_an_id_that_another_object_has_is_warned_of_and_its_undo_forgets_nothing(sk):
    sk.write("terraform.tfstate", BEFORE)
    done = sk(
        "apply", sk.playbook(on_a("set", f"attributes: {{id: {SOUND_ID}}}")), "--yes", "--no-verify"
    )
    assert "share a type and an ID with one another: t.a[0], t.a[1]" in done.stderr
    assert "forgets" not in sk("rollback", "--yes").text
