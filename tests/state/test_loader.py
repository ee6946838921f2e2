"""If Terraform can read a state, statekit can edit it."""

import json
import unicodedata

import pytest

from lab.states import (
    NULL,
    corpus,
    encode,
    ids,
    instance,
    objects,
    resource,
    same_but_for_serial,
    state,
)
from lab.terraform import Terraform

COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "José") for form in ("NFC", "NFD"))


def odd(**fields):
    """A state in which t.odd has these fields; those that begin with `object_` go to its object."""
    own = {name[7:]: fields.pop(name) for name in list(fields) if name.startswith("object_")}
    entry = resource("t.odd")
    entry["instances"][0].update(own)
    listed = [entry | fields, resource("t.plain")]
    return state(*sorted(listed, key=lambda each: "module" in each))


def old(**fields):
    primary = {"id": "1", "attributes": {"id": "1"}}
    entries = {
        name: {"type": "t", "primary": primary, "provider": "provider.t"}
        for name in ("t.odd", "t.plain")
    }
    entries["t.odd"] |= fields
    root = {"path": ["root"], "outputs": {}, "resources": entries}
    return encode(
        {
            "version": 3,
            "terraform_version": "0.11.14",
            "serial": 1,
            "lineage": "l",
            "modules": [root],
        }
    )


READ = {
    "an ephemeral dependency": odd(object_dependencies=["ephemeral.a.b", "module.m.ephemeral.a.b"]),
    "a list dependency": odd(object_dependencies=["list.a.b"]),
    "other spellings of a dependency": odd(
        object_dependencies=["resource.t.plain", ' module . m ["k"] . t.x # note']
    ),
    "spaces in a provider": odd(provider="provider. null"),
    "a comment in a provider": odd(
        provider='provider /* c */ [\n"registry.terraform.io/hashicorp/null"\n] . west '
    ),
    "a provider in capitals and another script": odd(
        provider='provider["Example.com:8443/हिंदी/Null"]'
    ),
    "other spellings of a module": odd(module='module . m [ 1.0 ] .module.n["a b"]\n'),
    "a name from 0.11": odd(name="1st", module="module.m"),
    "a name that no address can spell": odd(name="a.b c", module="module.m"),
    "no name": odd(name=None),
    "a whole key with a fraction": odd(object_index_key=1.0),
    "a negative key": odd(object_index_key=-1),
    "a large schema version": odd(object_schema_version=2**64 - 1),
    "attributes that are no object": odd(object_attributes=[1]),
    "a null among flat attributes": odd(
        object_attributes=None, object_attributes_flat={"id": "1", "a": None}
    ),
    "private data on two lines": odd(object_private="bnVs\nbA=="),
    "private data as numbers": odd(object_private=[110, 117]),
    "fields that only OpenTofu reads": odd(object_provider=1, object_depends_on={"a": 1}),
    "a null object": odd(instances=[None]),
    "a deposed key that is not ASCII": odd(object_deposed="éééé"),
    "a long version": odd().replace(b"1.15.5", b"1.15.5-" + b"x" * 70),
    "an integer of 10,000 digits": odd(object_attributes={"id": "1", "n": 7}).replace(
        b": 7", b": " + b"9" * 10_000
    ),
}
READ_BY_0_11 = {
    "an alias that is a template": old(provider="provider.t.${var.region}"),
    "an alias that begins with a digit": old(provider="module.1st.provider.t.2nd"),
    "a null deposed object": old(deposed=[None]),
    "a null attribute": old(primary={"id": "1", "attributes": {"a": None}}),
}
# No release at hand writes or reads these yet.
UNKNOWN = {
    "an underscore in a namespace": odd(provider='provider["app.terraform.io/my_org/null"]'),
    "a dependency of a new mode": odd(object_dependencies=["action.a.b"]),
}
REFUSED = {
    "a key in a dependency": odd(object_dependencies=["t.plain[0]"]),
    "a module as a dependency": odd(object_dependencies=["module.m"]),
    "a NUL in a dependency": odd(object_dependencies=["t.pl\0ain"]),
    "a space inside a name": odd(module="module.a b"),
    "a short deposed key": odd(object_deposed="1"),
    "private data that is not base64": odd(object_private="!"),
    "another status": odd(object_status="gone"),
    "another mode": odd(mode="ephemeral"),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "cases", "code"),
    [("1.15", READ, 0), ("0.11", READ_BY_0_11, 0), ("1.15", REFUSED, 1)],
)
def test_terraform_gives_the_verdicts_that_these_tests_assume(sk, version, cases, code):
    for name, data in cases.items():
        sk.write("terraform.tfstate", data)
        done = Terraform(sk, version)("state", "list", code=None)
        assert (done.returncode, len(done.stdout.splitlines())) == (code, 0 if code else 2), name


@pytest.mark.parametrize("name", [*READ, *READ_BY_0_11, *UNKNOWN])
def test_it_is_shown_edited_and_carried_unchanged(sk, name):
    data = (READ | READ_BY_0_11 | UNKNOWN)[name]
    path = sk.write("terraform.tfstate", data)
    assert len(sk.one("show", "**.*.*")["objects"]) == 2
    run = sk.json("mv", "t.plain", "t.renamed", "--yes")["run"]
    assert sk("revert", run, "--yes").stdout
    assert same_but_for_serial(path.read_bytes(), data)
    assert (
        "2 removed"
        in sk("apply", sk.playbook("remove: {address: '**.*.*'}"), "--yes", "--show-values").stdout
    )
    assert "2 added" in sk("rollback", "--yes", "--show-values").stdout
    assert "invalid state" not in sk("doctor", code=None).text


@pytest.mark.parametrize("name", REFUSED)
def test_what_terraform_refuses_gets_one_verdict(sk, name):
    sk.write("terraform.tfstate", REFUSED[name])
    codes = [found["code"] for found in sk.one("doctor", code=1)["findings"]]
    assert [code for code in codes if code != "deposed"] == ["invalid-state"]


@pytest.mark.parametrize("writer", ["1.15.5", "tofu-1.11.5"])
def test_a_state_with_the_newest_features_is_edited_and_the_doctor_is_quiet(sk, writer):
    data = corpus(f"v4-newest-{writer}")
    assert all(
        word in data for word in (b'"ephemeral.random_password.db"', b"value_wo", b'"check"')
    )
    path = sk.write("terraform.tfstate", data)
    assert sk.one("doctor")["findings"] == []
    assert sk("list").stdout.encode() == corpus(f"v4-newest-{writer}.list.txt")
    sk(
        "apply",
        sk.playbook("rekey: {address: aws_iam_user.member, key: '{{ attributes.name }}'}"),
        "--yes",
    )
    assert 'aws_iam_user.member["member-1"]' in ids(path.read_bytes())
    sk("mv", "aws_ssm_parameter.db", "aws_ssm_parameter.main", "--yes")
    assert (
        objects(path.read_bytes())["aws_ssm_parameter.main"]
        == objects(data)["aws_ssm_parameter.db"]
    )


def test_a_provider_is_replaced_however_it_is_spelt(sk):
    path = sk.write("terraform.tfstate", READ["spaces in a provider"])
    sk("replace-provider", "-/null", "example.com/my_org/null", "--yes")
    assert objects(path.read_bytes())["t.odd"]["provider"] == 'provider["example.com/my_org/null"]'
    assert objects(path.read_bytes())["t.plain"]["provider"] == NULL


def test_a_name_from_0_11_is_renamed_with_a_wildcard(sk):
    sk.write("terraform.tfstate", READ["a name from 0.11"])
    sk("mv", "module.m.t.*st", "module.m.t.first", "--yes")
    assert "module.m.t.first" in sk.addresses()


def test_an_upgrade_refuses_an_alias_that_later_releases_would_drop(sk):
    sk.write("terraform.tfstate", READ_BY_0_11["an alias that is a template"])
    assert "replace-provider --alias" in sk.refuses("upgrade", "--to", "0.12", "--yes")
    sk("replace-provider", "t", "t", "--alias", "west", "--yes")
    sk("upgrade", "--to", "0.12", "--yes")


def test_an_integer_of_10000_digits_is_shown(sk):
    sk.write("terraform.tfstate", READ["an integer of 10,000 digits"])
    assert "9" * 10_000 in sk("show", "t.odd").stdout
    assert (
        "9" * 10_000 in sk("diff", sk.write("before", odd()), ".", "--show-values", "--json").stdout
    )


def test_chunk_framing_is_named_with_a_way_out_that_works(sk):
    path = sk.write("terraform.tfstate", corpus("chunk-framed.txt"))
    said = sk.refuses("list")
    assert all(part in said for part in ("chunk framing", "skip_s3_checksum", "statekit push"))
    sk("pull", "-o", "saved")
    sk.write("saved", whole := (sk.folder / "saved").read_bytes().split(b"\r\n")[1])
    sk("push", "saved", "--forget", "--yes")
    assert same_but_for_serial(path.read_bytes(), whole)


def test_half_a_surrogate_pair_is_named(sk):
    sk.write("terraform.tfstate", odd().replace(b"odd-only", b"\\ud800"))
    assert "surrogate pair" in sk.refuses("list")


@pytest.mark.slow
@pytest.mark.parametrize(
    "step",
    [
        f"""move: {{from: 'terraform_data.a[0]', to: 'terraform_data.a["{DECOMPOSED}"]'}}""",
        f"rekey: {{address: terraform_data.a, keys: [{DECOMPOSED}]}}",
        """rekey: {address: terraform_data.a, key: "{{ 'Jose' ~ '\\u0301' }}"}""",
    ],
    ids=["move", "keys", "template"],
)
def test_a_new_key_is_composed_as_terraform_composes_it(sk, step):
    text = 'resource "terraform_data" "a" {{\n {0}\n}}\nmodule "m" {{\n source = "./m"\n {0}\n}}\n'
    tf = Terraform(sk, "1.15").write('resource "terraform_data" "b" {}', "m/main.tf")
    tf.write(text.format("count = 1")).init().apply()
    tf.write(text.format(f'for_each = toset(["{DECOMPOSED}"])'))
    sk("apply", sk.playbook(step, step.replace("terraform_data.a", "module.m")), "--yes")
    assert tf.plan() == 0


def test_a_key_is_found_in_either_form_and_a_decomposed_one_can_be_mended(sk):
    def holding(*keys):
        return sk.write(
            "terraform.tfstate", state(resource("t.a", *(instance(key) for key in keys)))
        )

    def keys(path):
        return [
            each["index_key"] for each in json.loads(path.read_bytes())["resources"][0]["instances"]
        ]

    for typed in (COMPOSED, DECOMPOSED):
        path = holding(DECOMPOSED)
        sk("mv", f't.a["{typed}"]', f't.a["{typed}"]', "--yes")
        assert keys(path) == [COMPOSED]
        sk("mv", f't.a["{typed}"]', 't.a["x"]', "--yes")
        holding(COMPOSED, DECOMPOSED)
        sk("rm", f't.a["{typed}"]', "--yes")
        assert set(keys(path)) == {COMPOSED, DECOMPOSED} - {typed}


MODERN = """
ephemeral "random_password" "db" {
  length = 12
}

resource "terraform_data" "user" {
  %s
  input = %s

  provisioner "local-exec" {
    command     = "true"
    environment = { PASSWORD = ephemeral.random_password.db.result }
  }
}
"""


@pytest.mark.slow
@pytest.mark.parametrize("version", ["1.15", "tofu"])
def test_the_main_job_on_a_state_with_an_ephemeral_resource_in_s3(sk, place_of, version):
    counted = MODERN % ("count = 2", '["ops", "dev"][count.index]')
    keyed = MODERN % ('for_each = toset(["ops", "dev"])', "each.key")
    place = place_of("s3")
    tf = Terraform(sk, version).write(place.backend_block(version), "backend.tf").write(counted)
    tf.init().apply()
    assert b"ephemeral.random_password.db" in place.get()
    sk("backup")
    book = sk.playbook("rekey: {address: terraform_data.user, key: '{{ attributes.input.value }}'}")
    tf.write(keyed)
    assert (
        "Verdict: verified" in sk("apply", book, "--verify", "--binary", tf.binary, "--yes").stdout
    )
    assert tf.plan() == 0
    sk("rollback", "--yes")
    assert tf.write(counted).plan() == 0
