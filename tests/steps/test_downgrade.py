import json

import pytest

from lab.states import NULL, corpus, instance, objects, resource, same_but_for_serial, state
from lab.terraform import Terraform

CHECKS = [
    {"object_kind": kind, "config_addr": "x", "status": "pass"}
    for kind in ("resource", "check", "var")
]
MODERN = state(
    resource("t.a", instance("k", dependencies=["ephemeral.t.e", "t.b"]), provider=NULL + ".west"),
    {**resource("t.b"), "instances": []},
    check_results=CHECKS,
)


@pytest.mark.parametrize(
    ("to", "stamp", "checks", "needs", "provider"),
    [
        ("1.10", "1.10.0", 3, 2, NULL),
        ("1.6.2", "1.6.2", 3, 1, NULL),
        ("1.5", "1.5.0", 2, 1, NULL),
        ("1.3", "1.3.0", 1, 1, NULL),
        ("0.13", "0.13.0", 0, 1, NULL),
        ("0.12", "0.12.0", 0, 1, "provider.null"),
    ],
)
def test_what_each_release_cannot_parse_goes(sk, to, stamp, checks, needs, provider):
    path = sk.write("terraform.tfstate", MODERN)
    done = sk.json("downgrade", "--to", to, "--yes")
    first, after = done["states"][0]["changes"][0], json.loads(path.read_bytes())
    assert (first["action"], after["terraform_version"]) == ("downgrade", stamp)
    assert after["check_results"] == (CHECKS[:checks] or None)
    assert ({"path": "(check_results)"} in first["attributes"]) == (checks < 3)
    assert len(objects(path.read_bytes())['t.a["k"]']["dependencies"]) == needs
    assert [each["provider"] for each in after["resources"]] == [f"{provider}.west", provider]
    assert after["resources"][0].get("each") == ("map" if to == "0.12" else None)
    assert "already applied" in sk("downgrade", "--to", to, "--yes").stdout
    assert "it downgraded" in sk.refuses("revert", done["run"], "--yes")
    (record,) = sk.store.glob("records/*/*.commit.json")  # Release 0.1 must ask to be upgraded.
    assert json.loads(record.read_text())["format_version"] == 3
    sk("rollback", "--yes")
    assert same_but_for_serial(path.read_bytes(), MODERN)


KEYED = {**resource("t.a", instance(None, provider=NULL + '.by["x"]')), "provider": None}
BUILT_IN = 'provider["terraform.io/builtin/terraform"]'


@pytest.mark.parametrize(
    ("resources", "to", "message"),
    [
        ([resource("module.m[0].t.a")], "0.12", "count or for_each, as in module.m[0].t.a"),
        ([resource("t.a"), resource("t.b", provider=NULL.replace("hashicorp", "x"))], "0.12", "two providers with the name null, as in t.a, t.b"),
        ([resource("terraform_data.a", provider=BUILT_IN)], "1.3", "as in terraform_data.a"),
        ([KEYED], "terraform", "provider for_each, as in t.a"),
        ([resource("t.a", instance(None, skip_destroy=True))], "terraform", "`destroy = false`, as in t.a"),
        ([], "0.11", "stays within format 4"),
        ([], "tofu", "not a target"),
    ],
)  # fmt: skip
def test_what_the_target_cannot_express_is_refused(sk, resources, to, message):
    sk.write("terraform.tfstate", state(*resources))
    assert message in sk.refuses("downgrade", "--to", to, "--yes")


def test_an_older_state_is_left_alone(sk):
    sk.write("terraform.tfstate", state(resource("t.a"), terraform_version="1.5.7"))
    for to in ("1.5", "1.9", "terraform"):
        assert sk.one("downgrade", "--to", to, "--yes")["status"] == "unchanged"


PETS = 'resource "random_pet" "a" {}\n'


@pytest.mark.slow
def test_an_accident_with_0_13_is_undone_and_its_work_kept(sk):
    sk.write("terraform.tfstate", corpus("../cases/accident-0.13.tfstate"))
    sk.env["HTTPS_PROXY"] = "http://127.0.0.1:1"  # A download must fail, and stay on this machine.
    old = Terraform(sk, "0.12").write(PETS + PETS.replace('"a"', '"contributed"'))
    accident = (sk.folder / "terraform.tfstate").rename(sk.folder / "accident")
    old.init()
    accident.rename(sk.folder / "terraform.tfstate")
    sk("downgrade", "--to", "0.12", "--yes", "--verify", "--binary", old.binary)
    assert old.plan() == 0
    assert old("state", "list").stdout.split() == ["random_pet.a", "random_pet.contributed"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "to"), [("0.12", "1.15", "0.12"), ("1.15", "tofu", "terraform")]
)
def test_the_earlier_program_plans_clean_with_what_the_later_one_added(sk, old, new, to):
    first = (
        PETS + 'resource "null_resource" "n" {\n count = 2\n triggers = {a = random_pet.a.id}\n}\n'
    )
    tf = Terraform(sk, old).write(first).init().apply()
    if old == "0.12":
        sk("upgrade", "--to", "1.x", "--yes")
    tf.write('resource "random_pet" "b" {\n for_each = toset(["x"])\n}\n', "more.tf")
    tf.use(new).init("-upgrade").apply()
    later = (sk.folder / "terraform.tfstate").read_bytes()
    plugins = {"TF_CLI_ARGS_init": f"-plugin-dir={tf.use(old).plugins}"}
    sk("downgrade", "--to", to, "--yes", "--verify", "--binary", tf.binary, env=plugins)
    assert tf.init().plan() == 0
    assert 'random_pet.b["x"]' in tf("state", "list").stdout
    sk("rollback", "--yes")
    assert same_but_for_serial((sk.folder / "terraform.tfstate").read_bytes(), later)
    assert tf.use(new).init().plan() == 0
