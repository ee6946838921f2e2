"""Real Terraform judges what statekit did to a local state, and they honour each other's lock."""

import os
import pty
import random

import pytest

from lab.places import usually
from lab.shell import STATEKIT, finish
from lab.states import REKEY_PLAYBOOK, corpus, objects
from lab.terraform import Terraform, wait_until

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("version", ["1.15", "tofu"])
def test_count_to_for_each_and_back(sk, version):
    tf = Terraform(sk, version).configure("rekey-before").init().apply()
    assert tf.configure("rekey-after").plan() == 2
    sk("backup")
    sk("apply", REKEY_PLAYBOOK, "--yes")
    assert tf.plan() == 0
    sk("rollback", "--yes")
    assert tf.configure("rekey-before").plan() == 0


def test_format_3_stays_format_3(sk):
    tf = Terraform(sk, "0.11").configure("edge-0.11").init().apply()
    text = (tf.path / "main.tf").read_text()
    tf.write(text.replace("many-things", "things").replace('module "own-provider"', 'module "own"'))
    steps = (
        "move: {from: null_resource.many-things, to: null_resource.things}",
        "move: {from: module.own-provider, to: module.own}",
        "replace_provider: {from: -/null, module: module.own, only: module.own}",
    )
    sk("apply", sk.playbook(*steps), "--yes")
    assert tf.init().plan() == 0


def test_terraform_waits_for_statekit_and_then_reads_the_new_content(sk):
    tf = Terraform(sk, "1.15").configure("rekey-before").init().apply().configure("rekey-after")
    keyboard, terminal = pty.openpty()
    asking = sk.start(STATEKIT, "apply", REKEY_PLAYBOOK, stdin=terminal)
    wait_until((sk.folder / ".terraform.tfstate.lock.info").exists)
    assert "statekit apply" in tf("plan", "-no-color", code=1).stderr
    waiting = tf.start("plan", "-detailed-exitcode", "-lock-timeout=2m")
    assert "Acquiring state lock" in waiting.stdout.readline()
    os.write(keyboard, b"yes\n")
    finish(asking)
    finish(waiting)


def test_statekit_waits_for_terraform(sk):
    tf = Terraform(sk, "1.15").configure("rekey-before").init().apply()
    applying = tf.hold_lock()
    said = sk("rm", "random_id.single", "--yes", code=3).stderr
    assert all(part in said for part in ("locked by", "OperationTypeApply", "for ", "lock ID"))
    waiting = sk.start(STATEKIT, "rm", "null_resource.holding", "--yes", "--lock-timeout", "2m")
    tf.release()
    finish(applying)
    finish(waiting)


@pytest.mark.parametrize("key", usually(["quick"], ["quick", "default"]))
def test_opentofu_reads_an_encrypted_state_that_statekit_edited(sk, key):
    tf = Terraform(sk, "tofu").configure("tofu-encrypted").init()
    path, original = tf.path / "terraform.tfstate", (tf.path / "main.tf").read_text()
    if key == "quick":
        least = 'iterations = 200000\nhash_function = "sha256"\npassphrase ='
        tf.write(original := original.replace("passphrase =", least)).apply()
    else:
        path.write_bytes(corpus("v4-tofu-encrypted"))
    move = ("mv", "terraform_data.note", "terraform_data.memo", "--yes")
    assert "does not decrypt" in sk.refuses(*move, env={"STATEKIT_PASSPHRASE": "wrong"})
    sk.env["STATEKIT_PASSPHRASE"] = "fixture-passphrase-not-secret"
    tf.write(original.replace('"note"', '"memo"'))
    sk(*move, "--verify", "--binary", tf.binary)
    assert b"hidden at rest" not in path.read_bytes()
    assert tf.plan() == 0
    sk("rollback", "--yes")
    assert tf.write(original).plan() == 0
    kept = sk("pull", f"snapshot:{sk.one('snapshots', 'list')['snapshots'][0]['id']}").stdout
    assert "encrypted_data" in kept


def random_command(chance, addresses):
    """One that Terraform accepts too: the deliberate differences are in the docs."""
    address, fresh = chance.choice(addresses), f"n{chance.randrange(10**6)}"
    kind = "random_id" if "random_id" in address else "null_resource"
    module, _, name = address.rpartition(f"{kind}.")
    whole = f"{module}{kind}.{name.partition('[')[0]}"
    key = chance.choice(["", "[3]", '["a b"]', '["x.y]"]'])
    choices = [
        ("mv", address, f"{kind}.{fresh}{key}"),
        ("mv", address, f"module.{fresh}{key}.{kind}.this"),
        ("mv", whole, f"{module}{kind}.{fresh}"),
        ("mv", address, f"{whole}[{chance.randrange(100, 10**6)}]") if "[" in name else None,
        ("mv", module[:-1], f"module.{fresh}{key}") if module else None,
        chance.choice([("rm", address), ("rm", whole)]) if len(addresses) > 5 else None,
    ]
    return chance.choice([choice for choice in choices if choice])


@pytest.mark.parametrize("seed", range(3))
def test_random_commands_end_as_they_do_in_terraform(sk, seed):
    chance, tf = random.Random(seed), Terraform(sk, "1.15", "theirs")
    ours, theirs = (
        sk.write(f"{side}/terraform.tfstate", corpus("op-rekey.before-1.15.5"))
        for side in ("ours", "theirs")
    )
    source = "hashicorp/null"
    for number in range(12):
        if number % 5 == 2:
            tf("state", "replace-provider", "-auto-approve", source, f"example.com/n{number}/null")
            sk(
                "replace-provider",
                source,
                source := f"example.com/n{number}/null",
                "-s",
                ours,
                "--yes",
            )
        else:
            command = random_command(chance, list(objects(theirs.read_bytes())))
            tf("state", *command)
            sk(*command, "-s", ours, "--yes")
        a, b = (
            {k: v | {"dependencies": None} for k, v in objects(p.read_bytes()).items()}
            for p in (ours, theirs)
        )
        assert a == b
