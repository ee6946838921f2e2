"""Secrets that nothing marks, and secrets in the places where values are not expected."""

import json

import pytest

from lab.states import instance, resource, state
from statekit.diff.secret_signs import shows_a_secret

SECRET = 'hunter2-"<é>\\-LEAK'
MARK = [[{"type": "get_attr", "value": "result"}], [{"type": "get_attr", "value": "vault"}]]
HIDDEN = {
    "url": "postgres://app:LEAK@db.internal:5432/shop",
    "url_without_user": "redis://:LEAK@cache",
    "azure_login": "postgres://me@corp:LEAK/x@db/shop",
    "go_dsn": "root:LEAK@tcp(db:3306)/shop",
    "dollar": "DB_PASSWORD='$LEAK'",
    "flag": "mysql --password LEAK",
    "dockerfile": "ENV DB_PASSWORD LEAK",
    "yaml_below": "password:\n  LEAK\n",
    "yaml_reversed": "- value: LEAK\n  name: DB_PASSWORD\n",
    "heredoc": 'cat <<E\n[{"name": "DB_PASSWORD", "value": "LEAK"}]\nE',
    "nested": json.dumps({"secrets": {"db": "LEAK"}}),
    "xml": "<password>LEAK</password>",
    "names": {"DBPASS": "LEAK8", "JWT_KEY": "LEAK9"},
    "query": "https://example.com/hook?x=1&token=LEAK",
    "script": "#!/bin/sh\nexport DB_PASSWORD=LEAK\n",
    "quoted": "run --db-password='LEAK'",
    "dsn": "Server=db;User Id=app;Password=LEAK;",
    "yaml": "db:\n  password: LEAK\n",
    "yaml_block": "password: |\n  LEAK\n",
    "yaml_pair": "env:\n  - name: API_TOKEN\n    value: LEAK\n",
    "pem": "-----BEGIN RSA PRIVATE KEY-----\nLEAK\n-----END RSA PRIVATE KEY-----\n",
    "containers": json.dumps([{"environment": [{"name": "DB_PASSWORD", "value": "LEAK"}]}]),
    "document": json.dumps({"inner": json.dumps({"apiKey": "LEAK"})}),
    "escaped": json.dumps({"note": SECRET}),
    "escaped_by_go": 'echo {"note": "hunter2-\\"\\u003cé\\u003e\\\\-LEAK"}',
    "curl": 'curl -H "Authorization: Bearer LEAK"',
    "env": {
        "SECRET_KEY_BASE": "LEAK1",
        "DB_PASSWORD_PROD": "LEAK2",
        "dbPass": "LEAK3",
        "API_KEY_EU": "LEAK4",
    },
    "headers": {"Authorization": "Bearer LEAK5", "db_password_replica": "LEAK6"},
    "header": [{"header_name": "Authorization", "header_value": "Basic LEAK7"}],
}
SHOWN = {
    "site": "https://user@example.com:8443/a:b@c?page=2",
    "authorization": "NONE",
    "http_tokens": "required",
    "policy": json.dumps(
        {
            "Action": ["secretsmanager:GetSecretValue"],
            "Condition": {"Null": {"aws:TokenIssueTime": "true"}},
        }
    ),
    "secret_arn": "arn:aws:secretsmanager:us-east-1:123456789012:secret:prod/db-a1b2c3",
    "startup": 'export DB_HOST=db\nPASSWORD_LENGTH=16\nDB_PASSWORD="$(cat /run/secret)"\nPasswordAuthentication no',
    "values": "auth:\n  password:\n    enabled: true\n  usePassword: false\n",
    "certificate": "-----BEGIN CERTIFICATE-----\nMIIB\n",
    "settings": {
        "password_length": 16,
        "PASSWORD_FILE": "/run/pw",
        "bypass": "on",
        "SECRET_NAME": "db",
        "token_endpoint": "e",
        "AWS_ACCESS_KEY_ID": "id",
    },
    "task": json.dumps(
        [
            {
                "secrets": [{"name": "DB_PASSWORD", "valueFrom": "arn:aws:ssm:x"}],
                "environment": [{"name": "MODE", "value": "fast"}],
            }
        ]
    ),
}


def with_attributes(attributes):
    holder = resource("t.holder", instance(None, {"result": SECRET}, sensitive_attributes=MARK))
    return state(holder, resource("t.a", instance(None, dict(attributes))))


def test_show_and_diff_mask_what_looks_secret_and_show_what_is_ordinary(sk):
    sk.write("terraform.tfstate", with_attributes(HIDDEN | SHOWN))
    (found,) = sk.one("show", "t.a")["objects"]
    assert [name for name, value in found["attributes"].items() if "LEAK" in str(value)] == []
    assert {name: found["attributes"][name] for name in SHOWN} == SHOWN
    shown = sk("diff", sk.write("before", with_attributes({})), ".", "--show-values").stdout
    assert "LEAK" not in shown
    assert SHOWN["site"] in shown
    assert (
        sk.one("show", "t.a", "--show-secrets")["objects"][0]["attributes"]["url"] == HIDDEN["url"]
    )


@pytest.mark.parametrize("padding", [395, 2_000])
def test_a_secret_is_seen_anywhere_in_a_long_text(sk, padding):
    lines = "é\n" * padding
    texts = {name: text for name, text in HIDDEN.items() if shows_a_secret(str(text))}
    nouns = "passwd credential plaintext connection_string kubeconfig pwd psk api_key token secret"
    texts |= {f"n{n}": f"{noun}=LEAK" for n, noun in enumerate(nouns.split())}
    texts["header"] = "Authorization: LEAKy"
    long = {f"t{n}": f"{lines}{text}\n{lines}" for n, text in enumerate(texts.values())}
    sk.write("terraform.tfstate", with_attributes(long | {"plain": lines}))
    shown = sk.one("show", "t.a")["objects"][0]["attributes"]
    assert len(long) > 20 and shown["plain"] == lines
    assert {shown[name] for name in long} == {"(sensitive)"}


def test_a_copy_is_found_among_many_secrets(sk):
    held = (instance(n, {"password": f"LEAK-number-{n}"}) for n in range(200))
    copy = instance(None, {"note": "see LEAK-number-77 there", "other": "see there"})
    sk.write("terraform.tfstate", state(resource("t.held", *held), resource("t.a", copy)))
    shown = sk("show", "t.a").stdout
    assert "LEAK" not in shown and "see there" in shown


@pytest.mark.parametrize("flags", [(), ("--show-values",), ("--json",)])
def test_a_secret_that_is_a_key_is_not_in_a_diffs_paths(sk, flags):
    sides = [
        sk.write(f"side{n}", with_attributes({"users": {SECRET: n, "plain": n}})) for n in (1, 2)
    ]
    shown = sk("diff", *sides, *flags).text
    assert "LEAK" not in shown
    assert "users.plain" in shown


@pytest.mark.parametrize(
    "step",
    [
        "remove: {address: t.a, where: 'attributes[attributes.result]'}",
        "remove: {address: t.a, where: 'attributes.list[attributes.result]'}",
        "remove: {address: t.a, where: 'attributes[attributes.result | upper]'}",
        "remove: {address: t.a, where: 'attributes.vault.LEAN_key'}",
        "remove: {address: t.b, where: 'attributes.users.nobody'}",
        "import: {from: t.a, to: t.c, id: '{{ attributes.vault }}'}",
        "rekey: {address: t.b, key: '{{ attributes.users }}'}",
        "rekey: {address: t.a, key_from: t.b, via: vault.LEAN_key, key: x}",
    ],
)
def test_an_error_in_a_template_does_not_quote_a_secret(sk, step):
    own = {"result": "hunter2-LEAK", "vault": {"LEAK_key": "v"}, "list": [1]}
    first = resource("t.a", instance(None, own, sensitive_attributes=MARK))
    sk.write(
        "terraform.tfstate",
        state(first, resource("t.b", instance(None, {"users": {"hunter2-LEAK": 1}}))),
    )
    assert "LEAK" not in sk.refuses("plan", sk.playbook(step))


def test_an_ordinary_mistake_in_a_condition_still_gets_its_hint(sk):
    sk.write(
        "terraform.tfstate",
        state(resource("t.a", instance(None, {"password": "p" * 9, "name": "n"}))),
    )
    assert "Did you mean name?" in sk.refuses(
        "plan", sk.playbook("remove: {address: t.a, where: attributes.nmae}")
    )
