"""An expression has the same value in the new code as it had on a real Terraform 0.11."""

import json
from random import Random

import pytest

from lab.old_expressions import configuration
from lab.places import usually
from lab.projects import Project
from lab.terraform import Terraform

pytestmark = pytest.mark.slow

# These two have a zero that is negated, and a leading zero in a fraction.
SEEDS = usually([9, 29], range(40))


def outputs(tf):
    return {name: each["value"] for name, each in json.loads(tf("output", "-json").stdout).items()}


@pytest.mark.parametrize("seed", SEEDS)
def test_random_expressions_keep_their_values(sk, seed):
    Project(sk, providers="old").write(configuration(Random(seed), 60))
    tf = Terraform(sk, "0.11").init().apply()
    old = outputs(tf)
    sk("refactor", "upgrade", "--to", "1.x", "--no-verify", "--yes")
    (sk.folder / "terraform.tfstate").unlink()
    sk.run("rm", "-r", ".terraform")
    tf.providers = "old"
    assert outputs(tf.use("1.15").init().apply()) == old
    assert len(old) == 60
