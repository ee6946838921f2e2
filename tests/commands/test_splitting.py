"""A monolith becomes several roots, with `suggest --into` and `apply --verify --reader`."""

import json

import pytest

from lab.roots import APP, DATA, NETWORK, Roots, filled
from lab.states import ids, same_but_for_serial
from lab.terraform import Terraform

pytestmark = pytest.mark.slow
MODULE = 'module "network" { source = "./network" }\noutput "subnets" { value = module.network.subnets }\n'
REMOTE = "data.terraform_remote_state.{}.outputs.{}".format


@pytest.mark.full
def test_a_monolith_becomes_three_roots_with_no_apply(sk, bucket):
    roots = Roots(sk, bucket)
    # Keys that come from other objects exist only after the first apply.
    whole = MODULE + filled(DATA + APP, SUBNETS="module.network.subnets", DB="null_resource.db.id")
    roots.root("app", whole, network=NETWORK).apply("-target=module.network").apply()
    consumer = 'resource "null_resource" "record" { triggers = { url = URL } }'
    consumer = filled(consumer, URL=REMOTE("app", "url"))
    roots.root("dns", roots.reads("app") + consumer).apply()
    before = roots.contents()
    assert len(objects := ids(before["app.tfstate"])) == 60

    subnets = REMOTE("network", "subnets")
    roots.root("network", NETWORK)
    key = 'locals { name = "network" }\n' + roots.reads("network", '"${local.name}.tfstate"')
    roots.root("data", key + filled(DATA, SUBNETS=subnets))
    app = (
        roots.reads("network")
        + roots.reads("data")
        + filled(APP, SUBNETS=subnets, DB=REMOTE("data", "db"))
    )
    roots.root("app", app)
    done = sk("suggest", "-s", "app", "--into", "network", "--into", "data")
    print(done.text)
    assert "paired 40 of 40" in done.stderr
    assert "warning" not in done.stderr
    assert roots.contents() == before
    command = "apply", sk.write("split.yaml", done.stdout), "-s", "app", "--reader", "dns", "--yes"

    roots.all["app"].write(app.replace("https://", "http://"))
    said = sk.refuses(*command, "--verify", "--keep-going", code=4)
    assert "dns.tfstate: Terraform would replace null_resource.record" in said
    assert roots.contents() == before

    roots.all["app"].write(app)
    result = sk.json(*command, "--verify")
    assert roots.plans() == dict.fromkeys(("app", "dns", "network", "data"), 0)
    after = roots.contents()
    assert json.loads(after["app.tfstate"])["outputs"].keys() == {"url"}
    assert json.loads(after["data.tfstate"])["outputs"]["db_password"]["sensitive"]
    assert after["dns.tfstate"] == before["dns.tfstate"]
    password = json.loads(before["app.tfstate"])["outputs"]["db_password"]["value"]
    assert json.dumps(password)[1:-1] not in json.dumps(result)

    sk("rollback", result["run"], "--yes")
    after = roots.contents()
    assert same_but_for_serial(after["app.tfstate"], before["app.tfstate"])
    assert ids(after["app.tfstate"]) == objects
    assert ids(after["network.tfstate"]) == ids(after["data.tfstate"]) == {}


def test_roots_that_read_each_other_in_a_cycle(sk, bucket):
    roots = Roots(sk, bucket, "tofu")
    half = """
    resource "random_id" "OWN" { byte_length = 4 }
    resource "null_resource" "OWN" { triggers = { OWN = THEIRS } }
    output "OWN" { value = random_id.OWN.hex }
    """
    roots.root(
        "left",
        filled(half, OWN="a", THEIRS="random_id.b.hex")
        + filled(half, OWN="b", THEIRS="random_id.a.hex"),
    ).apply()
    roots.root("left", roots.reads("right") + filled(half, OWN="a", THEIRS=REMOTE("right", "b")))
    roots.root("right", roots.reads("left") + filled(half, OWN="b", THEIRS=REMOTE("left", "a")))
    text = sk("suggest", "-s", "left", "--into", "right").stdout
    sk("apply", sk.write("split.yaml", text), "-s", "left", "--verify", "--yes")
    assert roots.plans() == {"left": 0, "right": 0}


def test_what_goes_wrong_is_named_and_the_rest_is_still_printed(sk, bucket):
    roots = Roots(sk, bucket)
    one = 'resource "null_resource" "%s" { triggers = { name = "%s" } }\n'
    a, b, c, d = (one % (name, name) for name in "abcd")
    roots.root("old", a + b + c + d).apply().write(d)
    before = roots.contents()
    roots.root("first", a + b + d)
    # This fails only once c is known.
    roots.root("second", b + c + 'output "n" { value = tonumber("x${null_resource.c.id}") }')
    done = sk("suggest", "-s", "old", "--into", "first", "--into", "second", code=1)
    assert "first and second both claim null_resource.b" in done.stderr
    assert "this root and first both claim null_resource.d" in done.stderr
    assert "second: `terraform plan` failed" in done.stderr
    assert [f"from: null_resource.{name}\n" in done.stdout for name in "abcd"] == [
        True,
        False,
        True,
        False,
    ]
    sk.write("third/main.tf", roots.layout.block("third.tfstate"))
    assert "terraform init" in sk.refuses("suggest", "-s", "old", "--into", "third")
    assert "the source state itself" in sk.refuses("suggest", "-s", "old", "--into", "old")
    assert roots.contents() == before


def test_a_removed_block_is_no_claim_and_another_workspace_is_warned_of(sk):
    text = 'resource "terraform_data" "a" { input = "named" }'
    old = Terraform(sk, "1.15", "old").write(text).init()
    old("workspace", "new", "prod")
    old.apply().write("removed {\n from = terraform_data.a\n lifecycle { destroy = false }\n}")
    Terraform(sk, "1.15", "new").write(text).init()
    done = sk("suggest", "-s", "old", "--into", "new", "--binary", old.binary)
    assert "into: new" in done.stdout
    assert "new: this is the workspace default, and the state is in prod" in done.stderr
