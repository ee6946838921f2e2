"""Secrets planted everywhere, and every command in every format."""

import json

import pytest

from lab.gitlab import MAINTAINER
from lab.states import instance, resource, state
from statekit.cli import COMMANDS

MARK = [[{"type": "get_attr", "value": "body"}]]


def planted(version):
    secrets = {name: f"LEAK-{name}-{version}" for name in ("body", "password", "result", "output")}
    attributes = {
        "body": secrets["body"],
        "db_password": secrets["password"],
        "copy": f"is {secrets['body']}",
    }
    return state(
        resource("t.a", instance(0, {**attributes, "name": "n"}, sensitive_attributes=MARK)),
        resource("random_password.p", instance(None, {"result": secrets["result"]})),
        resource("t.b", instance(None, {"id": secrets["result"], "echo": secrets["output"]})),
        outputs={"o": {"value": secrets["output"], "type": "string", "sensitive": True}},
        serial=version,
    )


@pytest.mark.slow
@pytest.mark.parametrize("form", ["text", "json", "markdown"])
def test_no_command_leaks(sk, gitlab, bucket, form):
    gitlab.place().put(planted(1))
    gitlab.place().put(planted(2))
    remote = gitlab.place().location.replace("://", f"://user:{MAINTAINER}@")
    s3 = f"{bucket.place().location}&access_key=LEAK-id&secret_key=LEAK-url&token=LEAK-token"
    sk.env |= {
        "AWS_SESSION_TOKEN": "LEAK-session",
        "STATEKIT_PASSPHRASE": "LEAK-passphrase",
        "TF_HTTP_PASSWORD": "LEAK-http",
        "GITLAB_TOKEN": None,
    }
    sk.write("terraform.tfstate", planted(1))
    sk.write("torn", planted(1)[:-200])
    sk.write("wrong", planted(1).replace(b'"schema_version": 0', b'"schema_version": "LEAK-field"'))
    sk.write("echo", '#!/bin/sh\ncat "$0.state" >&2; env >&2; exit 1\n').chmod(0o755)
    sk.write("echo.state", json.dumps(json.loads(planted(1))))
    sk.write("conf/main.tf", "")
    change = {"actions": ["delete"], "before": {"password": "LEAK-plan"}}
    sk.write("plan.json", json.dumps({"resource_changes": [{"address": "t.a", "change": change}]}))
    sk.write("m.hcl", 'migration "state" "a" {\n actions = ["rm t.a"]\n}\n')
    book = sk.playbook(
        "rekey: {address: t.a, key: '{{ attributes.name }}'}", "remove: {address: t.b}"
    )
    by_secret = sk.playbook(
        "rekey: {address: t.a, key: '{{ attributes.copy }}'}", name="secret.yaml"
    )
    importing = sk.playbook(
        "import: {from: t.a, to: t.c, id: '{{ attributes.body }}'}", name="import.yaml"
    )
    said, used = [], set()

    def run(*arguments, code=0):
        used.add(arguments[0])
        formats = () if "--format" in arguments else ("--format", form)
        said.append(sk(*arguments, *formats, code=code).text)

    run("backup", ".", remote, "torn", "wrong", code=4)
    run("copy", remote, s3, "--yes")
    run(
        "plan",
        book,
        "-s",
        remote,
        "-s",
        s3,
        "--out",
        "saved",
        "--show-values",
        "--var",
        "unused=LEAK-variable",
    )
    run("apply", "--plan", "saved", "--yes", code=1)  # A saved plan holds no credentials.
    run("apply", book, "-s", remote, "-s", s3, "--yes", "--show-values")
    run("plan", by_secret, code=1)
    run("plan", importing, "--show-values")
    run("plan", importing, "--format", "hcl", code=1)
    run("apply", importing, "--yes", "--dir", "conf", "--binary", "./echo", code=1)
    run("suggest", "-s", ".", "--dir", "conf", "--binary", "./echo", code=1)
    run("suggest", "--plan-json", "plan.json")
    run("diff", ".", remote, "--show-values")
    run("rollback", "-s", remote, "--to-version", "1", "--yes", "--force", "--show-values")
    run("log", "-s", remote, "-s", s3, "--show-values")
    run("log", "t.a", "-s", remote, "--show-values")
    run("diff", "@1", "@2", "-s", remote, "--show-values")
    run("restore", "t.a", "output.o", "--from", f"{remote}?serial=2", "--show-values", "--dry-run")
    run("restore", "*.*", "--from", f"{remote}?serial=2", "--dry-run", code=1)
    run("restore", "*.*", "--from", f"{remote}?serial=2", "--dry-run", "--replace", "--show-values")
    run("restore", "t.a", "--from", f"{s3}&serial=77", "--dry-run", code=1)
    run("show", "--where", "attributes.body", "-s", remote)
    run("list", "--where", "attributes.body.x.y", code=1)
    run("mv", "t.a", "t.z", "--yes")
    run("revert", sk.json("history")["states"][0]["runs"][0]["run"], "--yes")
    run(
        "rm",
        "t.b",
        "--yes",
        "--store",
        f"s3://{bucket.name}/store/?access_key=LEAK-id&secret_key=LEAK-store",
    )
    run("replace-provider", "hashicorp/null", "acme/null", "--yes")
    run("upgrade", "--to", "tofu", "--yes")
    run("downgrade", "--to", "1.5", "--yes")
    derived = "set: {address: t.a, json: {name: '{{ (attributes.body ~ 1) | tojson }}'}}"
    edits = derived, "unset: {address: t.a, attributes: [db_password]}", "taint: {address: t.a}"
    run("apply", sk.playbook(*edits, name="edits.yaml"), "--yes", "--show-values")
    run("history", sk.one("history")["runs"][0]["run"], "--show-values")
    run("untaint", "t.a", "--yes")
    run("show", "output.*")
    for name, code in (("torn", 1), ("wrong", 1), (sk.write("later", planted(99)), 0)):
        run("push", name, "--yes", "--forget", "--show-values", code=code)
    for script, code in (("s/-99/-100/g", 0), ("s/-100/\\x22/", 1)):
        sk.env["EDITOR"] = f"sed -i '{script}'"
        run("edit", "--yes", "--forget", "--show-values", code=code)
    run("freeze", remote, s3, "--reason", "r")
    run("mv", "t.a", "t.z", "-s", remote, "--yes", code=3)
    run("unlock", remote, "--id", "other", "--yes", code=1)
    run("unfreeze", remote, s3, "--yes")
    run("show", "*.*", "-s", ".", "-s", remote)
    run("pull", remote, "-o", "pulled")
    for command in ("list", "validate", "doctor", "graph", "inventory"):
        run(
            command,
            remote,
            s3,
            "torn",
            "wrong",
            "http://u:LEAK-down@127.0.0.1:1/?token=LEAK-query",
            "x://u:LEAK@h",
            code=4,
        )
    for command in ("history", "versions"):
        run(command, remote, s3)
    run("snapshots", "list")
    run("snapshots", "verify", code=1)
    run("copy", remote, "restored", "--from-backup", "--yes")
    run("copy", "restored", s3.replace("app/", "moved/"), "--move", "--yes")
    secret = sk.write("secret", "LEAK-body-1")
    run("purge", remote, s3, "--secret-file", secret, "--yes", code=1)
    sk.write("terraform.tfstate", planted(500))
    run("purge", "--secret-file", secret, "--yes", code=4)
    run("recover")
    run("playbooks")
    sk.write("conf/main.tf", 'resource "t" "a" {\n  password = "LEAK-code"\n}\n')
    renaming = "refactor", "rename", "t.a", "t.b", "-s", "later", "--dir", "conf"
    run(*renaming, "--binary", "./echo", code=1)
    run(*renaming, "--no-verify", "--yes")
    run("convert", "tfmigrate", "m.hcl")
    assert len(used) == sum(map(len, COMMANDS.values()))
    kept = [path.read_text() for path in [sk.folder / "saved", *sk.store.rglob("*.json")]]
    for text in (*said, *kept):
        assert "LEAK" not in text
        assert MAINTAINER not in text
