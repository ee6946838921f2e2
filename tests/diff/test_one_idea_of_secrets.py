"""Whatever `show` masks, nothing else prints or stores, and a secret stays one."""

import pytest

from lab import programs
from lab.findings import refusal
from lab.states import corpus, instance, resource, state
from lab.terraform import Terraform

SECRET = "c0rrect-h0rse-battery"
MARK = [[{"type": "get_attr", "value": "value"}]]


def stored_outside_snapshots(sk):
    return "".join(path.read_text() for path in sk.store.rglob("*.json"))


@pytest.fixture
def copies(sk):
    original = resource("t.original", instance(None, {"value": SECRET}, sensitive_attributes=MARK))
    attributes = {"url": "pg://app:an0ther-one@db", "copy": SECRET, "label": "old"}
    sk.write("terraform.tfstate", state(original, resource("t.a", instance(0, attributes))))


@pytest.mark.parametrize(
    "read", ["attributes.url", "attributes.copy | upper", "attributes['copy']"]
)
def test_a_template_makes_no_key_of_a_secret_and_shows_none(sk, copies, read):
    said = refusal(
        sk, "apply", sk.playbook(f'rekey: {{address: t.a, key: "{{{{ {read} }}}}"}}'), "--yes"
    )[1]
    assert "is a secret" in said
    importing = sk.playbook(f'import: {{from: t.a, to: u.a, id: "{{{{ {read} }}}}"}}')
    said += sk("plan", importing, "--show-values").text
    setting = sk.playbook(f'set: {{address: t.a, attributes: {{label: "{{{{ {read} }}}}"}}}}')
    said += sk("apply", setting, "--yes", "--show-values").text + sk("show", "t.a").text
    for secret in (SECRET, "an0ther-one"):
        assert secret not in (said + stored_outside_snapshots(sk)).lower()


def what_is_shown(sk, run, address):
    commands = [
        ("show", address),
        ("log", "--show-values"),
        ("diff", "@1", "terraform.tfstate", "--show-values"),
        ("history", run, "--show-values"),
        ("rollback", "@1", "--dry-run", "--force", "--show-values"),
    ]
    return "".join(sk(*command).text for command in commands)


@pytest.mark.parametrize("value", [SECRET, "q7Z"], ids=["long", "short"])
def test_a_value_that_was_set_as_sensitive_stays_masked(sk, value):
    sk.write("terraform.tfstate", state(resource("t.a", instance(None, {"label": "old"}))))
    step = f"set: {{address: t.a, attributes: {{label: {value}}}, sensitive: true}}"
    run = sk.json("apply", sk.playbook(step), "--yes")["run"]
    sk("mv", "t.a", "t.b", "--yes")
    said = what_is_shown(sk, run, "t.b")
    sk("copy", "terraform.tfstate", "copy.tfstate", "--yes")
    sk("mv", "t.b", "t.c", "--into", "other.tfstate", "--create", "--yes")
    said += (
        sk("show", "t.b", "-s", "copy.tfstate").text + sk("show", "t.c", "-s", "other.tfstate").text
    )
    assert value not in said + stored_outside_snapshots(sk)
    assert value in sk("show", "t.c", "-s", "other.tfstate", "--show-secrets").stdout


def test_a_copy_stays_masked_when_its_original_has_left(sk, copies):
    sk("rm", "t.original", "--yes")
    step = "set: {address: t.a, attributes: {copy: gone}}"
    said = sk("show", "t.a").text + sk("plan", sk.playbook(step), "--show-values").text
    said += refusal(sk, "plan", sk.playbook("rekey: {address: t.a, key: '{{ attributes.copy }}'}"))[
        1
    ]
    run = sk.json("apply", sk.playbook(step), "--yes")["run"]
    assert (
        SECRET
        not in said
        + what_is_shown(sk, run, "t.a")
        + sk("log", "--show-values", "--limit", "1").text
    )


@pytest.mark.slow
def test_the_saved_text_of_a_plan_masks_new_secrets_too(sk):
    old = 'resource "terraform_data" "a" {\n input = { url = "pg://app:0ld-secret@db", db_password = "0ld-word" }\n}\n'
    new = (
        old.replace("0ld", "n3w").replace('"a"', '"b"')
        + """
resource "terraform_data" "new" {
  input = {
    api_token = "q7Z"
    settings  = jsonencode([{ name = "DB_PASSWORD", value = "in-json-text" }])
    script    = "set -e\\nexport SECRET_KEY=in-a-script\\n"
    region    = "eu-north-1"
  }
}
output "url" { value = "https://me:in-an-output@host" }
"""
    )
    Terraform(sk, "1.15").write(old).apply().write(new)
    flags = "--binary", programs.binary("1.15"), "--verify-out", "plan.txt", "--dry-run"
    for _ in range(2):  # It replaces its own earlier output.
        said = sk("mv", "terraform_data.a", "terraform_data.b", *flags, code=1).text
    text = (sk.folder / "plan.txt").read_text()
    assert "terraform_data.new will be created" in text and "eu-north-1" in text
    for secret in ("0ld-", "n3w-", "q7Z", "in-json-text", "in-a-script", "in-an-output"):
        assert secret not in text + said


def test_objects_of_an_encrypted_state_do_not_go_into_a_plain_one(sk):
    sk.env["STATEKIT_PASSPHRASE"] = "fixture-passphrase-not-secret"
    sk.write("terraform.tfstate", corpus("v4-tofu-encrypted"))
    address = sk.addresses()[0]
    plain = sk.write("plain.tfstate", state(terraform_version="1.11.5"))
    restore = (
        "restore",
        address,
        "--from",
        "terraform.tfstate",
        "--other-lineage",
        "-s",
        plain,
        "--dry-run",
    )
    move = "mv", address, address, "--into", plain, "--yes"
    for command in (restore, move):
        assert refusal(sk, *command)[0] == {"plaintext"}
        sk(*command, "--allow-plaintext")
    assert sk.addresses(plain) == [address]


def test_a_secret_in_json_is_masked_even_if_its_name_is_escaped(sk):
    document = r'{"p\u0061ssword": "s3cr3t"}'
    sk.write("terraform.tfstate", state(resource("t.a", instance(None, {"document": document}))))
    assert "s3cr3t" not in sk("show", "t.a").text
