import json

import pytest

from lab.states import BEFORE, corpus, instance, resource, state


def compare(sk, before, after, *flags):
    return sk.one("diff", sk.write("a", before), sk.write("b", after), *flags)["changes"]


def test_a_rename_is_one_move_and_the_exit_code_says_whether_they_differ(sk):
    before, after = (
        state(resource("t.a", instance(None, {"id": "1"}))),
        state(resource("t.b", instance(None, {"id": "1"}))),
    )
    assert compare(sk, before, after) == [{"action": "move", "from": "t.a", "to": "t.b"}]
    sk("diff", "a", "b", "--detailed-exitcode", code=2)
    sk("diff", "a", "a", "--detailed-exitcode")


def test_two_owners_of_one_object_are_not_paired_by_guess(sk):
    def owners(*names):
        return state(*(resource(name, instance(None, {"id": "1"})) for name in names))

    actions = [
        change["action"] for change in compare(sk, owners("t.a", "t.b"), owners("t.c", "t.d"))
    ]
    assert actions == ["remove", "remove", "add", "add"]


def test_values_are_hidden_then_masked_then_plain(sk):
    def version(size, secret, marks):
        attributes = {"size": size, "body": secret, "url": f"db://{secret}@h"}
        return state(resource("t.a", instance(None, attributes, sensitive_attributes=marks)))

    sides = (
        version(1, "old-secret-1", []),
        version(2, "new-secret-2", [[{"type": "get_attr", "value": "body"}]]),
    )

    def shown(*flags):
        (change,) = compare(sk, *sides, *flags)
        return {a["path"]: (a.get("before"), a.get("after")) for a in change["attributes"]}

    assert set(shown().values()) == {(None, None)}
    masked = shown("--show-values")
    assert masked["size"] == ("1", "2")
    assert masked["body"] == masked["url"] == ("(sensitive)", "(sensitive)")
    assert shown("--show-secrets")["body"] == ('"old-secret-1"', '"new-secret-2"')


def test_a_format_conversion_changes_no_object(sk):
    changes = compare(sk, corpus("v3-estate"), corpus("v3-estate.converted-by-0.12.31"))
    assert [change["action"] for change in changes] == ["upgrade"]


def test_a_provider_change_is_reported_by_resource(sk):
    changes = compare(sk, BEFORE, corpus("op-replace-provider.after-1.15.5"))
    assert {(c["action"], c["to"]) for c in changes} == {
        ("replace_provider", 'provider["example.com/acme/null"]')
    }


def test_show_masks_secrets_that_an_old_state_does_not_mark(sk):
    sk.write("terraform.tfstate", corpus("v3-estate"))
    (plain,) = sk.one("show", "random_password.db", "--show-secrets")["objects"]
    shown = sk.one("show", "**.*.*")["objects"]
    assert len(shown) > 20
    assert plain["attributes"]["result"] not in str(shown)


def attribute_changes(sk, old, new, *flags, marks=((), ())):
    sides = (
        state(
            resource(
                "t.a", instance(None, {"id": "1", **attributes}, sensitive_attributes=list(own))
            )
        )
        for attributes, own in zip((old, new), marks, strict=True)
    )
    changes = compare(sk, *sides, *flags)
    return changes[0]["attributes"] if changes else []


def paths(changes):
    return [change["path"] for change in changes]


RULES = [{"port": 1000 + n, "name": f"rule {n}", "blocks": [f"10.0.{n}.0/24"]} for n in range(20)]
NEW_RULE = {"port": 22, "name": "ssh", "blocks": ["0.0.0.0/0"]}


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([NEW_RULE, *RULES], ["rules[0]"]),
        ([*RULES[:7], NEW_RULE, *RULES[7:]], ["rules[7]"]),
        (RULES[1:], ["rules[0]"]),
        ([NEW_RULE, {**RULES[0], "port": 1}, *RULES[1:]], ["rules[0]", "rules[1].port"]),
        ([*RULES[:19], {**RULES[19], "blocks": ["::/0", "10.0.19.0/24"]}], ["rules[19].blocks[0]"]),
        ([*RULES[1:], RULES[0]], ["rules[0]", "rules[19]"]),
    ],
    ids=["first", "middle", "removed", "beside a change", "nested", "reordered"],
)
def test_an_element_that_comes_or_goes_is_one_path(sk, rules, expected):
    assert paths(attribute_changes(sk, {"rules": RULES}, {"rules": rules})) == expected


def test_an_inserted_element_is_shown_whole(sk):
    (change,) = attribute_changes(
        sk, {"rules": RULES}, {"rules": [NEW_RULE, *RULES]}, "--show-values"
    )
    assert (change.get("before"), json.loads(change["after"])) == (None, NEW_RULE)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (1, True, ["v"]),
        (1, 1.0, []),
        ("1", 1, ["v"]),
        ("", None, ["v"]),
        ([], {}, ["v"]),
        (None, {"a": 1, "b": 2}, ["v", "v.a", "v.b"]),
        (
            {"__a": 1, "b.c": 1, "d'\"": 1},
            {"__a": 2, "b.c": 2, "d'\"": 2},
            ["v.__a", 'v["b.c"]', 'v["d\'\\""]'],
        ),
        ({"a": 1, "b": 1}, {"c": 1, "d": 1}, ["v.a", "v.b", "v.c", "v.d"]),
        ([[1, 2]], [[1, 2], []], ["v[1]"]),
        (["a", "a"], ["a"], ["v[1]"]),
    ],
)
def test_each_kind_of_difference_is_found(sk, old, new, expected):
    assert paths(attribute_changes(sk, {"v": old}, {"v": new})) == expected


POLICY = {"Version": "1", "Statement": [{"Effect": "Allow", "Action": ["s3:Get"], "Resource": "*"}]}


def test_a_string_that_holds_json_is_compared_as_json(sk):
    wider = {**POLICY, "Statement": [{**POLICY["Statement"][0], "Action": ["s3:Put", "s3:Get"]}]}
    old = {"policy": json.dumps(POLICY)}
    (change,) = attribute_changes(sk, old, {"policy": json.dumps(wider)}, "--show-values")
    assert (change["path"], json.loads(change["before"])) == ("policy", old["policy"])
    assert change["within"] == [{"path": "Statement[0].Action[0]", "after": '"s3:Put"'}]
    assert (
        'Statement[0].Action[0]: (absent) -> "s3:Put"'
        in sk("diff", "a", "b", "--show-values").stdout
    )
    assert attribute_changes(sk, old, {"policy": json.dumps(POLICY, indent=2)}) == [
        {"path": "policy", "within": []}
    ]
    assert "only white space changed" in sk("diff", "a", "b").stdout
    attribute_changes(sk, old, {"policy": json.dumps(POLICY, sort_keys=True)})
    assert "white space" not in sk("diff", "a", "b").stdout
    assert attribute_changes(sk, old, {"policy": "{not JSON"}) == [{"path": "policy"}]


def mark(*steps):
    return [
        {"type": "get_attr", "value": s}
        if isinstance(s, str)
        else {"type": "index", "value": {"value": s, "type": "number"}}
        for s in steps
    ]


def test_each_side_is_masked_by_its_own_paths(sk):
    old = {"env": [{"n": "a", "v": "old-LEAK"}, {"n": "gone", "v": "gone-LEAK"}]}
    new = {
        "env": [
            {"n": "first", "v": "ordinary"},
            {"n": "second", "v": "added-LEAK"},
            {"n": "a", "v": "new-LEAK"},
        ]
    }
    marks = [mark("env", 0, "v"), mark("env", 1, "v")], [mark("env", 1, "v"), mark("env", 2, "v")]
    shown = str(attribute_changes(sk, old, new, "--show-values", marks=marks))
    assert "LEAK" not in shown
    assert "ordinary" in shown


def test_json_inside_a_secret_stays_closed_and_a_secret_inside_json_stays_masked(sk):
    old, new = (
        {
            "body": json.dumps({f"LEAK{n}": n}),
            "config": json.dumps({"password": f"LEAK-{n}", "size": n}),
        }
        for n in (1, 2)
    )
    changes = attribute_changes(sk, old, new, "--show-values", marks=([mark("body")], []))
    assert "LEAK" not in str(changes)
    assert {"path": "size", "before": "1", "after": "2"} in changes[1]["within"]


@pytest.mark.parametrize("around", ['{{"db": {}}}', "{}\n"], ids=["embedded", "with a line end"])
def test_a_copy_of_a_secret_that_is_json_stays_closed(sk, around):
    secrets = (json.dumps({"user": "app", "dsn": f"LEAK-{n}"}) for n in (1, 2))
    old, new = ({"source": each, "use": around.format(each)} for each in secrets)
    changes = attribute_changes(sk, old, new, "--show-values", marks=([mark("source")],) * 2)
    assert paths(changes) == ["source", "use"]
    assert "LEAK" not in str(changes)


@pytest.mark.parametrize("key", ["marked-LEAK", "postgres://app:LEAK@db/shop"])
def test_a_secret_that_is_an_outermost_key_of_json_is_not_a_path(sk, key):
    old, new = (
        {"source": "marked-LEAK", "use": json.dumps(each)} for each in ({"a": 1}, {"a": 1, key: 2})
    )
    changes = attribute_changes(sk, old, new, marks=([mark("source")],) * 2)
    assert paths(changes) == ["use"]
    assert "LEAK" not in str(changes)


def test_a_secret_list_that_grows_was_not_absent(sk):
    marks = ([mark("l")],) * 2
    assert attribute_changes(sk, {"l": ["a"]}, {"l": ["b", "a"]}, "--show-values", marks=marks) == [
        {"path": "l", "before": "(sensitive)", "after": "(sensitive)"}
    ]


def test_a_number_too_large_to_read_is_text_in_a_string_and_an_error_outside(sk):
    huge = "1e" + "9" * 20
    assert attribute_changes(sk, {"v": "[1]"}, {"v": f"[{huge}]"}) == [{"path": "v"}]
    path = sk.folder / "b"
    path.write_text(path.read_text().replace(f'"[{huge}]"', huge))
    assert "exponent of more than 18 digits" in sk("diff", "a", "b", code=1).stderr
