"""Remote state that real binaries keep using."""

import re
from itertools import product

import pytest

from lab.gitlab import JOB
from lab.places import CLOUDS, usually
from lab.shell import finish
from lab.states import BEFORE
from lab.terraform import Terraform

pytestmark = pytest.mark.slow
TEAM = 'resource "null_resource" "team" {\n %s\n}\n'
COUNT, FOR_EACH = TEAM % "count = 2", TEAM % 'for_each = toset(["a", "b"])'
ON_THE_CLOUDS = list(product(CLOUDS, ["1.15", "tofu"]))


@pytest.mark.parametrize(
    ("kind", "version"),
    usually(
        [("s3", "0.12"), ("s3", "tofu"), *product(["gitlab", *CLOUDS], ["1.15"])],
        [*product(["s3", "gitlab"], ["0.12", "1.15", "tofu"]), *ON_THE_CLOUDS],
    ),
)
def test_edit_roll_back_and_apply_again(sk, place_of, kind, version):
    place = place_of(kind)
    sk.env["GITLAB_TOKEN"] = None  # The pointer holds the credentials.
    tf = (
        Terraform(sk, version)
        .write(place.backend_block(version), "backend.tf")
        .write(COUNT)
        .init()
        .apply()
        .write(FOR_EACH)
    )
    done = sk.one(
        "apply", sk.playbook("rekey: {address: null_resource.team, keys: [a, b]}"), "--yes"
    )
    assert done["location"] == place.location.partition("?")[0]
    assert tf.plan() == 0
    sk("rollback", "--yes")
    assert tf.write(COUNT).plan() == 0
    tf.write(TEAM % "count = 3").apply()
    assert len(sk.addresses()) == 3


@pytest.mark.parametrize(
    ("kind", "version"),
    [
        ("dynamodb", "0.12"),
        ("dynamodb", "tofu"),
        ("lockfile", "1.15"),
        ("s3", "1.15"),
        ("s3", "tofu"),
        ("gitlab", "1.15"),
        *ON_THE_CLOUDS,
    ],
)
def test_each_lock_stops_the_other_side(sk, place_of, kind, version):
    place = place_of(kind)
    tf = (
        Terraform(sk, version)
        .write(place.backend_block(version), "backend.tf")
        .write(COUNT)
        .init()
        .apply()
    )
    lock_id = re.search(r"lock ID ([\w/-]+)", sk("freeze", "--reason", "a <b> & c").stdout)[1]
    assert lock_id in tf("plan", "-no-color", code=1).stderr
    tf("force-unlock", "-force", lock_id)
    assert not place.is_locked()
    applying = tf.hold_lock()
    sk("rm", "null_resource.team", "--yes", code=3)
    tf.release()
    finish(applying)


def test_a_ci_job_needs_no_init(sk, gitlab):
    place = gitlab.place("prod")
    place.put(BEFORE)
    sk.env |= {"TF_HTTP_ADDRESS": place.location, "CI_JOB_TOKEN": JOB, "GITLAB_TOKEN": None}
    assert sk.one("mv", "random_id.single", "random_id.a", "--yes")["location"] == place.location
    sk.write("main.tf", 'terraform {\n  backend "http" {}\n}\n')
    assert "random_id.a" in sk.addresses()
    sk.write("main.tf", "")
    assert "terraform.tfstate: there is no state here" in sk.refuses("list")
