"""For each code, a state that raises it and a near miss that does not."""

import json
import re
import shutil

import pytest

from lab.states import BEFORE, CORPUS, NULL, corpus, instance, resource, state


def one(address, attributes=None, provider=NULL, **fields):
    return resource(address, instance(None, attributes, **fields), provider=provider)


def twins(kind, first, second, provider=NULL):
    return state(one(f"{kind}.a", first), one(f"{kind}.b", second, provider))


def needing(**needs):
    return state(
        *(one(f"t.{name}", dependencies=[f"t.{other}"]) for name, other in needs.items()),
        one("t.z"),
    )


def codes(sk, *arguments, code=None):
    done = sk("doctor", "--json", *arguments, code=code)
    findings = [f for found in json.loads(done.stdout)["states"] for f in found["findings"]]
    assert done.returncode == int(any(finding["severity"] == "error" for finding in findings))
    assert all(finding["hint"] for finding in findings)
    return {finding["code"]: finding for finding in findings}


SAME = {"id": "i-1"}
CASES = [
    ("legacy-provider", state(one("t.a", provider="provider.aws")), state(one("t.a"))),
    (
        "legacy-provider",
        state(one("t.a", provider=NULL.replace("hashicorp", "-"))),
        state(one("t.a")),
    ),
    (
        "bad-provider",
        state(one("t.a", provider=f"module.m[0].{NULL}")),
        state(one("t.a", provider=f"module.m.{NULL}")),
    ),
    (
        "duplicate-instance",
        state(resource("t.a", 0), resource("t.a", 0)),
        state(resource("t.a", 0), resource("t.a", 1)),
    ),
    (
        "duplicate-object",
        twins("aws_instance", SAME, SAME),
        twins("aws_iam_role_policy_attachment", SAME, SAME),
    ),
    ("duplicate-object", twins("t", SAME, SAME), twins("t", SAME, SAME, f"{NULL}.west")),
    (
        "duplicate-object",
        twins("t", SAME, SAME),
        twins("t", {**SAME, "region": "a"}, {**SAME, "region": "b"}),
    ),
    ("mixed-keys", state(resource("t.a", 0, "x")), state(resource("t.a", 0), resource("t.b", "x"))),
    (
        "mixed-keys",
        state(resource("module.m[0].t.a"), resource('module.m["x"].t.b')),
        state(resource("module.m[0].t.a"), resource('module.n["x"].t.b')),
    ),
    ("dependency-cycle", needing(a="b", b="a"), needing(a="b", b="z")),
    ("dangling-dependency", needing(a="gone"), needing(a="z")),
    ("tainted", state(one("t.a", status="tainted")), state(one("t.a", {"status": "tainted"}))),
    (
        "deposed",
        state(one("t.a", deposed="00000001")),
        state(one("t.a", create_before_destroy=True)),
    ),
    ("flat-attributes", corpus("jump-flat"), corpus("jump-typed")),
    ("tofu-only", corpus("v4-tofu-provider-for-each"), corpus("v4-modern-tofu-1.11.5")),
    ("tofu-only", corpus("v4-tofu-encrypted"), corpus("v4-tofu-encrypted.plaintext")),
]


@pytest.mark.parametrize(("code", "raising", "near_miss"), CASES, ids=[case[0] for case in CASES])
def test_a_code_and_its_near_miss(sk, code, raising, near_miss):
    assert code in codes(sk, sk.write("raising", raising))
    assert code not in codes(sk, sk.write("near_miss", near_miss))


def test_a_cycle_names_its_members(sk):
    assert codes(sk, sk.write("s", needing(a="b", b="a", c="a")))["dependency-cycle"][
        "addresses"
    ] == ["t.a", "t.b"]


@pytest.mark.parametrize(
    "name",
    [
        p.name
        for p in (CORPUS / "states").glob("*.tfstate")
        if p.name.startswith(("v4-modern", "v4-tofu", "v4-empty-1", "op-rekey."))
        or any(f"hop{n}" in p.name for n in "3456")
    ],
)
def test_healthy_states_raise_nothing_above_info(sk, name):
    assert {f["severity"] for f in codes(sk, CORPUS / "states" / name, code=0).values()} <= {"info"}


@pytest.mark.parametrize(
    ("constraint", "severity"),
    [
        ("~> 1.5.0", "error"),
        (">= 1.0, < 1.15", "error"),
        ("1.15.4", "error"),
        ("~> 1.5", None),
        ("= 1.15.5", None),
        (">= 1.16", "info"),
    ],
)
def test_required_version_against_the_writer(sk, sample, constraint, severity):
    sk.write("main.tf", f'terraform {{\n  required_version = "{constraint}"\n}}\n')
    assert codes(sk).get("version-constraint", {}).get("severity") == severity


def test_a_constraint_or_the_lock_file_pins_a_provider(sk, sample):
    pins = 'required_version = ">= 1"\n required_providers {\n null = { version = "~> 3" }\n }'
    sk.write("main.tf", f"terraform {{\n {pins}\n}}\n")
    assert codes(sk)["unpinned"]["message"].endswith("providers random")
    sk.write(
        ".terraform.lock.hcl",
        'provider "registry.terraform.io/hashicorp/random" {\n version = "3.9.0"\n}\n',
    )
    assert codes(sk) == {}


@pytest.mark.parametrize(("version", "found"), [(2, ["schema-too-new"]), (0, [])])
def test_an_object_that_is_newer_than_its_providers_schema(sk, version, found):
    sk.write("terraform.tfstate", state(one("null_resource.a", schema_version=version)))
    assert list(codes(sk, "--schemas", CORPUS / "states/jump-schemas-old-providers.json")) == found


def test_a_local_lock_is_reported_and_a_leftover_note_is_not(sk, place_of):
    place = place_of("local")
    place.put(BEFORE)
    place.lock()
    assert "colleague@laptop" in codes(sk, place.location, code=0)["locked"]["message"]
    place.get()  # Closing any descriptor drops a POSIX lock, and leaves the note.
    assert codes(sk, place.location) == {}


def test_a_fleet_gets_an_inventory_shared_objects_and_repeated_lineages(sk):
    def account(number):
        role = one(
            "aws_iam_role.a", {"id": "admin", "arn": f"arn:aws:iam::{number:012}:role/admin"}
        )
        return role, one("aws_iam_role_policy.a", {"id": "admin:read"})

    vpc = {"id": "vpc-0123456789abcdef0"}
    sk.write("fleet/a.tfstate", state(*account(1), one("aws_vpc.a", vpc)))
    sk.write("fleet/b.tfstate", state(*account(2), one("aws_vpc.b", vpc), lineage="b"))
    sk.write(
        "fleet/c.tfstate", state(one("t.a", provider="provider.aws"), terraform_version="0.12.31")
    )
    a, b, c = sk.json("doctor", "fleet", "--recursive")["states"]
    assert [(f["code"], f.get("addresses")) for f in a["findings"]] == [
        ("duplicate-object", ["aws_vpc.a"]),
        ("duplicate-lineage", None),
    ]
    assert [f["code"] for f in b["findings"]] == ["duplicate-object"]
    assert (c["inventory"]["terraform_version"], c["inventory"]["providers"]) == (
        "0.12.31",
        ["aws"],
    )
    upgraded = sk.json("apply", "legacy-providers", "-s", "fleet", "--recursive", "--yes")["states"]
    assert [found["status"] for found in upgraded] == ["unchanged", "unchanged", "changed"]


@pytest.mark.parametrize("kind", ["null_resource", "terraform_data", "random_uuid"])
def test_a_type_with_no_real_object_is_never_a_duplicate(sk, kind):
    for name in "ab":
        sk.write(f"{name}.tfstate", state(one(f"{kind}.{name}", dict(SAME)), lineage=name))
    assert [each["findings"] for each in sk.json("doctor", "--recursive")["states"]] == [[], []]


def test_hcl_of_0_11_skips_only_the_checks_that_need_it(sk):
    shutil.copytree(CORPUS / "cases/doctor-hcl", sk.folder, dirs_exist_ok=True)
    found = sk.one("doctor")["findings"]
    assert (found[0]["code"], found[0]["severity"]) == ("legacy-provider", "warning")
    assert "skipped the checks version-constraint and unpinned" in found[-1]["message"]


def test_it_says_which_checks_it_skipped(sk, sample):
    def skipped(*flags):
        return re.search("not checked in 1 state: (.*)", sk("doctor", *flags).stderr)[1]

    assert "unpinned" in skipped()
    sk.write("main.tf", "")
    assert skipped() == "the provider schemas, a real plan"
    assert skipped("--schemas", CORPUS / "states/jump-schemas-old-providers.json") == "a real plan"
