"""A state that is named by its URL, with its folder in --dir."""

import pytest

from lab.terraform import Terraform

pytestmark = pytest.mark.slow
THING = 'resource "terraform_data" "%s" { input = terraform.workspace }'
MOVE = "mv", "terraform_data.a", "terraform_data.b", "--yes", "--verify", "--dir", "app", "-s"


def renamed(sk, block, *workspace):
    tf = Terraform(sk, "1.15", "app").write(block, "backend.tf").write(THING % "a").init()
    sk.env["STATEKIT_BINARY"] = tf.binary
    for name in workspace:
        tf("workspace", "new", name)
    return tf.apply().write(THING % "b")


@pytest.mark.parametrize("workspaces", ['prefix = "app-"', 'name = "app-blue"'])
def test_the_remote_backend_has_its_own_name_for_a_workspace(sk, organization, workspaces):
    place = organization.place("app-blue")
    sk.env["TF_WORKSPACE"] = "blue" if "prefix" in workspaces else None
    tf = renamed(sk, place.backend_block("1.15", 'backend "remote"', workspaces))
    sk(*MOVE, place.location, env={"TF_WORKSPACE": None})
    assert tf.plan() == 0


def test_the_folder_gives_the_workspace_and_the_locks_on_s3(sk, bucket):
    block = bucket.place(lock_file=False).backend_block("1.15")
    tf = renamed(sk, block.replace("    region", 'workspace_key_prefix = "x"\nregion'), "blue")
    key = "x/blue/app/terraform.tfstate"
    for flags in (["--dry-run"], []):
        said = sk.refuses(*MOVE, bucket.place(key, table=False).location, *flags)
        assert "the backend of app reached this state with dynamodb_table" in said
    sk(*MOVE, bucket.place(key).location)
    assert tf.plan() == 0
