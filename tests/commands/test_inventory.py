"""`inventory`, and lists over many states."""

import csv
import io
import re

import pytest

from lab.states import NULL, corpus, instance, resource, state


@pytest.fixture
def fleet(sk):
    names = {"a": "v3-estate", "b": "v4-estate-hop1-0.12.31", "c": "v4-estate-hop6-tofu-1.11.5"}
    for name, original in names.items():
        sk.write(f"{name}.tfstate", corpus(original))
    big = instance(None, {"id": "1", "blob": "x" * 50_000})
    sk.write("d.tfstate", state(resource("null_resource.big", big), terraform_version="1.9.0"))
    return lambda *flags: sk.json("inventory", "--recursive", *flags)["inventory"]


def test_a_row_for_each_state(sk, fleet):
    rows = fleet()
    assert [(row["program"], row["version"], row["format"]) for row in rows] == [
        ("terraform", "0.11.14", 3),
        ("terraform", "0.12.31", 4),
        ("tofu", "1.11.5", 4),
        ("terraform", "1.9.0", 4),
    ]
    assert rows[3]["providers"] == ["registry.terraform.io/hashicorp/null"]
    assert [row["size"] for row in rows] == [p.stat().st_size for p in sorted(sk.folder.iterdir())]
    assert rows[1]["objects"] == len(sk("list", "b.tfstate").stdout.splitlines())
    assert "| <code>d" in sk("inventory", "--recursive", "--format", "markdown").stdout


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        (("--provider", "hashicorp/random"), "abc"),
        (("--provider", "acme/random"), ""),
        (("--type", "aws_vpc", "--terraform", ">= 0.12, < 1.0"), "b"),
        (("--terraform", "< 1.0"), "ab"),
    ],
)
def test_filters(fleet, flags, names):
    assert "".join(row["state"][0] for row in fleet(*flags)) == names


def test_counts(sk, fleet):
    assert fleet("--by", "type", "--type", "aws_vpc") == [
        {"type": "aws_vpc", "states": 3, "objects": 3}
    ]
    assert {"version": "terraform 1.9.0", "states": 1, "objects": 1} in fleet("--by", "version")
    assert {"provider": "null", "states": 2}.items() <= fleet(
        "--by", "provider", "--provider", "null"
    )[0].items()
    largest = fleet("--by", "size")[0]
    assert (largest["resource"], largest["attribute"], largest["its_size"]) == (
        "null_resource.big",
        "blob",
        50_002,
    )
    assert "not a version constraint" in sk.refuses("inventory", "--terraform", "old")
    assert "Give one of" in sk.refuses("inventory", "--by", "colour")


@pytest.mark.parametrize("name", ["=1+1", "+a", "-a", "@a", " =a", "a;=1", '"=a', "\t=a"])
def test_no_cell_is_a_formula(sk, name):
    sk.write(f"{name}.tfstate", state(resource("t.a", instance(None), provider=NULL)))
    text = sk("inventory", "--recursive", "--format", "csv").stdout
    heading, row = csv.reader(io.StringIO(text))
    assert (heading[0], len(row)) == ("state", len(heading))
    assert not any(re.match(r"\s*[=+@-]", part) for part in row[0].split(";"))


def test_a_state_that_cannot_be_read_does_not_hide_the_others(sk, fleet):
    sk.write("e.tfstate", "{")
    done = sk("inventory", "--recursive", code=4)
    assert "d.tfstate" in done.stdout and "e.tfstate" in done.stderr


def test_list_knows_old_providers_and_says_when_nothing_matches(sk, fleet):
    found = sk("list", "--recursive", "--provider", "hashicorp/random").stdout
    assert {line[0] for line in found.splitlines()} == set("abc")
    done = sk("list", "--recursive", "--match", "t.none")
    assert (done.stdout, done.stderr) == ("", "note: nothing was found in 4 states\n")
