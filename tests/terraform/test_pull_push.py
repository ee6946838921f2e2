"""A backend that statekit reaches only through the binary: a real PostgreSQL."""

import json
import os
import pty
import re
from pathlib import Path

import pytest

from lab.layouts import Layout, extra_arguments
from lab.postgres import PostgresPlace
from lab.shell import STATEKIT, finish
from lab.states import REKEY_PLAYBOOK

pytestmark = pytest.mark.slow


@pytest.fixture
def tf(sk, request, postgres_url):
    return (
        PostgresPlace(sk, postgres_url, request.param).tf.configure("rekey-before").init().apply()
    )


def pulled(tf):
    found = json.loads(tf("state", "pull").stdout)
    assert found["check_results"]
    return found["resources"], found["outputs"]


@pytest.mark.parametrize("tf", ["1.15", "tofu"], indirect=True)
def test_backup_apply_and_rollback(sk, tf):
    before = pulled(tf)
    sk("backup")
    assert "--allow-unlocked" in sk.refuses("apply", REKEY_PLAYBOOK, "--yes")
    tf.configure("rekey-after")
    run = sk.json("apply", REKEY_PLAYBOOK, "--yes", "--allow-unlocked", "--verify")["run"]
    assert tf.plan() == 0
    sk("rollback", run, "--yes", "--allow-unlocked")
    assert pulled(tf) == before
    assert tf.configure("rekey-before").plan() == 0


@pytest.mark.parametrize("tf", ["1.15"], indirect=True)
def test_a_write_that_comes_between_is_not_overwritten(sk, tf):
    tf.configure("rekey-after")
    keyboard, terminal = pty.openpty()
    asking = sk.start(STATEKIT, "apply", REKEY_PLAYBOOK, "--allow-unlocked", stdin=terminal)
    asking.stdout.readline()
    tf("state", "rm", "null_resource.consumer")
    theirs = pulled(tf)
    os.write(keyboard, b"yes\n")
    assert "someone wrote the state meanwhile" in finish(asking, 1).stderr
    assert pulled(tf) == theirs


def test_a_state_that_opentofu_encrypts_is_verified_and_its_snapshots_are_never_in_clear(
    sk, postgres_url
):
    tf = PostgresPlace(sk, postgres_url, "tofu").tf
    text = (tf.configure("tofu-encrypted").path / "main.tf").read_text()
    quick = 'iterations = 200000\nhash_function = "sha256"\npassphrase'  # The least it takes.
    tf.write(text := re.sub(r"passphrase(?= +=)", quick, text)).init().apply()
    assert "encrypted by OpenTofu, and the store" in sk.refuses("backup")
    sk.env["STATEKIT_STORE"] = None
    snapshot = sk.one("backup")["snapshot"]
    assert "--allow-plaintext" in sk.refuses("copy", f"snapshot:{snapshot}", "x.tfstate", "--yes")
    tf.write(text.replace('"note"', '"memo"'))
    move = ("mv", "terraform_data.note", "terraform_data.memo", "--allow-unlocked", "--yes")
    assert sk.one(*move, "--verify")["verdict"] == "verified"
    assert tf.plan() == 0
    blobs = Path(sk.env["HOME"]).glob(".local/state/statekit/blobs/*")
    assert {blob.suffix for blob in blobs} == {".fernet"}


def test_a_search_finds_the_one_workspace_that_a_unit_always_selects(sk, bucket, postgres_url):
    fixed = extra_arguments("w", ["plan", "apply", "state"], 'env_vars = { TF_WORKSPACE = "blue" }')
    at = Layout(sk, bucket).export(PG_CONN_STR=postgres_url).unit(f"terraform {{\n{fixed}}}\n")
    at.write("backend.tf", 'terraform {\n backend "pg" {}\n}\n').run("workspace", "new", "blue")
    at.run("apply", "-auto-approve")
    assert sk.one("backup", ".", "--recursive")["snapshot"]


@pytest.mark.parametrize("tf", ["1.15"], indirect=True)
def test_an_edit_of_a_field_alone_is_written_and_undone(sk, tf):
    before, flags = pulled(tf), ("--yes", "--allow-unlocked")
    adding = """sed -i '/"schema_version"/s/$/ "create_before_destroy": true,/'"""
    sk("edit", "random_id.single", *flags, env={"EDITOR": adding})
    assert "create_before_destroy" in json.dumps(pulled(tf))
    sk("rollback", *flags)
    assert pulled(tf) == before
    assert "would undo the downgrade" in sk.refuses("downgrade", "--to", "1.5", *flags)
    rival = sk.playbook("set: {address: random_id.single, fields: {identity_schema_version: 1}}")
    sk.write("editor.sh", f'statekit apply {rival} --no-verify {" ".join(flags)}\n{adding} "$1"\n')
    said = sk.refuses("edit", "random_id.single", *flags, env={"EDITOR": "sh editor.sh"})
    assert "changed while the editor was open" in said
