"""Finding objects with `list` and `show`, and comparing many states with `diff`."""

import json
import re

import pytest

from lab.states import corpus, holding, instance, resource, state

AWS = 'provider["registry.terraform.io/hashicorp/aws"]'


@pytest.fixture
def fleet(sk):
    web = instance(0, {"id": "i-1", "size": "big"}), instance(1, {"id": "i-2", "size": "small"})
    left = instance(None, {"id": "i-9"}, deposed="0000000a")
    sk.write("a.tfstate", state(resource("aws_x.web", *web, provider=AWS), resource("t.n")))
    sk.write("b.tfstate", state(resource("t.n", instance(None, {"id": 7}), left)))
    sk.write("c.tfstate", state())


@pytest.mark.parametrize(
    ("flags", "hits"),
    [
        ("--id i-2", ["a.tfstate  aws_x.web[1]"]),
        ("--id i-9 --id i-1", ["a.tfstate  aws_x.web[0]", "b.tfstate  t.n"]),
        ("--id 7", ["b.tfstate  t.n"]),
        ("--id i-", []),
        ("--where attributes.size=='big'", ["a.tfstate  aws_x.web[0]"]),
        ("--provider null", ["a.tfstate  t.n", "b.tfstate  t.n"]),
        ("--provider hashicorp/aws --match *.*[1]", ["a.tfstate  aws_x.web[1]"]),
        ("--provider acme/aws", []),
        ("--provider null --id i-1", []),
    ],
)
def test_list_gives_each_hit_with_its_state(sk, fleet, flags, hits):
    done = sk("list", "--recursive", *flags.split())
    assert done.stdout.splitlines() == hits
    assert ("nothing was found in 3 states" in done.stderr) == (not hits)
    assert len(sk.json("list", "--recursive", *flags.split())["states"]) == 3


def test_show_gives_only_the_hits(sk, fleet):
    text = sk("show", "--id", "i-2", "--recursive").stdout
    assert re.findall(r"\w\.tfstate|aws_x\S+|small|big", text) == [
        "a.tfstate",
        "aws_x.web[1]",
        "small",
    ]
    states = sk.json("show", "aws_x.*", "--provider", "aws", "--recursive")["states"]
    assert [(s["status"], len(s["objects"])) for s in states] == [("ok", 2), ("ok", 0), ("ok", 0)]


def test_a_search_that_cannot_work_is_an_error(sk, fleet):
    assert "Did you mean size?" in sk.refuses(
        "list", "a.tfstate", "--where", "attributes.sise == 1"
    )
    assert "not a valid template" in sk.refuses("list", "--where", "a ==")
    assert "is empty" in sk.refuses("list", "--id", "")
    assert "show needs an address" in sk.refuses("show")
    sk.write("d.tfstate", "{")
    assert "d.tfstate" in sk("list", "--recursive", "--id", "i-1", code=4).stderr


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("(1).x ~ key", "has no attribute 'x'"),
        ("[1][3] ~ key", "has no element 3"),
        pytest.param("9" * 5000, "5000 digits", id="long-number"),
        ("key ==", "unexpected"),
    ],
)
def test_a_template_that_fails_as_it_is_compiled_is_refused(sk, fleet, expression, cause):
    playbook = sk.playbook(f"rekey: {{address: t.a, key: '{{{{ {expression} }}}}'}}")
    for command in (("list", "a.tfstate", "--where", expression), ("validate", playbook)):
        said = sk.refuses(*command)
        assert "not a valid template" in said
        assert cause in said


def test_diff_checks_a_copied_bucket(sk, bucket):
    for name in ("a", "b", "deep/c"):
        bucket.place(f"old/{name}.tfstate").put(holding(1, "x y"))
    bucket.place("old/sealed.tfstate").put(corpus("v4-tofu-encrypted"))
    old, new = (f"s3://{bucket.name}/{side}/?use_lockfile=true" for side in ("old", "new"))
    sk("copy", old, new, "--yes")
    sk("copy", old, "tree/", "--yes")
    for other in (new, "tree"):
        assert "4 states: 4 unchanged" in sk("diff", old, other, "--detailed-exitcode").stdout
    bucket.place("new/a.tfstate", table=False).put(holding(2, "x"))
    bucket.s3.delete_object(Bucket=bucket.name, Key="new/b.tfstate")
    bucket.place("new/extra.tfstate").put(holding(1, ""))
    states = sk.json("diff", old, new, "--detailed-exitcode", code=2)["states"]
    assert [(s["location"].split("/", 3)[3], s["status"], len(s["changes"])) for s in states] == [
        ("new/a.tfstate", "changed", 1),
        ("old/b.tfstate", "changed", 2),
        ("new/deep/c.tfstate", "unchanged", 0),
        ("new/extra.tfstate", "changed", 0),
        ("new/sealed.tfstate", "unchanged", 0),
    ]
    assert "only the first side has this state" in states[1]["findings"][0]["message"]
    sk("diff", old, new, "--include", "deep", "--detailed-exitcode")
    bucket.place("new/deep/c.tfstate", table=False).put(holding(1, "x y", lineage="other"))
    sk("diff", old, new, "--include", "deep", "--detailed-exitcode", code=2)
    assert "many states with one" in sk.refuses("diff", old, "tree/a.tfstate")
    sk("copy", "tree", "--recursive", "twin/", "--yes")
    sk.write("twin/b.tfstate", "{")
    assert "twin/b.tfstate" in sk("diff", "tree", "twin", "--recursive", code=4).stderr


def test_snapshots_list_says_which_are_encrypted_even_if_the_record_does_not(sk):
    sk("backup", sk.write("a.tfstate", corpus("v4-tofu-encrypted")), sk.write("b.tfstate", state()))

    def flags():
        return [s["snapshots"][0].get("encrypted") for s in sk.json("snapshots", "list")["states"]]

    assert flags() == [True, None]
    for path in sk.store.glob("records/*/*"):
        record = json.loads(path.read_text())
        del record["writes"][0]["before"]["encrypted"]
        path.write_text(json.dumps(record))
    assert flags() == [True, None]
