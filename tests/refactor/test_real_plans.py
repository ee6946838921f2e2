"""Each refactoring with each program and backend. The user's own plan is the judge."""

from itertools import product

import pytest

from lab.places import usually
from lab.projects import Project, files_in, refusal
from lab.terraform import Terraform

pytestmark = pytest.mark.slow

APP = """
variable "names" {
  type    = list(string)
  default = ["cy", "ann", "bob"]
}

variable "salt" {
  type      = string
  sensitive = true
}

locals {
  zones = ["b", "a"]
}

resource "terraform_data" "network" {
  input = "10.0.0.0/16"
}

resource "terraform_data" "zone" {
  count = length(local.zones)
  input = "${terraform_data.network.id}-${local.zones[count.index]}-${file("${path.module}/motd.txt")}"
}

resource "terraform_data" "login" {
  count = length(var.names)
  input = "${var.salt}-${count.index}"
}

resource "terraform_data" "team" {
  count = length(var.names)
  input = {
    name  = var.names[count.index]
    login = terraform_data.login[count.index].input
    zones = terraform_data.zone[*].id
  }
}

output "first" {
  value = terraform_data.team[0].id
}
"""
ONE = 'resource "terraform_data" "a" {\n  input = "a"\n}\n'
TEAM = """
variable "names" {}

resource "terraform_data" "team" {
  count = length(var.names)
  input = var.names[count.index]
}
"""


def call(names):
    return f'module "team" {{\n  source = "../modules/team"\n  names  = {names}\n}}\n'


@pytest.mark.parametrize(
    ("program", "backend"),
    usually(
        [("terraform", "s3"), ("terragrunt", "local")],
        list(product(["terraform", "tofu", "terragrunt"], ["local", "s3"])),
    ),
)
def test_all_four_one_after_another(sk, request, program, backend):
    bucket = request.getfixturevalue("bucket") if backend == "s3" else None
    sk.env["TF_VAR_salt"] = "a-secret-salt"
    project = Project(sk, program, bucket).write({"app/motd.txt": "hello"}).root("app", APP)
    project.apply("app")
    for arguments in (
        ("rename", "terraform_data.network", "terraform_data.vpc"),
        ("for-each", "terraform_data.team"),
        ("extract", "terraform_data.vpc", "terraform_data.zone", "--module", "network"),
    ):
        result = project.refactor("app", *arguments)
        assert result["verdict"] == "verified"
        if "playbook_file" not in result:
            assert project.changes("app") == {}
            project.run("app", "apply", "-auto-approve")
    result = project.refactor("app", "split", "terraform_data.login", "--into", "../logins")
    assert result["verdict"] == "verified"
    assert (project.changes("app"), project.changes("logins")) == ({}, {})
    assert sk.addresses("logins") == [f'terraform_data.login["{n}"]' for n in ("ann", "bob", "cy")]
    assert project.is_formatted("app/main.tf", "app/modules", "logins/main.tf", "logins/outputs.tf")
    assert not any(
        b"a-secret-salt" in data
        for name, data in files_in(sk.folder).items()
        if "tfstate" not in name
    )


def test_one_playbook_serves_roots_and_workspaces_whose_lists_differ(sk, bucket):
    project = Project(sk, bucket=bucket).write({"modules/team/main.tf": TEAM})
    project.root("dev", call('terraform.workspace == "blue" ? ["b", "a"] : ["a", "b", "c"]'))
    keyed = call('each.value\n  for_each = { x = ["z"], y = ["y", "z"] }')
    project.root("prod", keyed).apply("prod").apply("dev").apply("dev", workspace="blue")
    result = project.refactor(".", "for-each", "module.team.terraform_data.team", "--recursive")
    assert [state["verdict"] for state in result["states"]] == ["verified"] * 3
    assert not (sk.folder / "modules/team/moved.tf").exists()
    assert project.changes("prod") == {}
    assert [project.changes("dev", workspace=name) for name in ("default", "blue")] == [{}, {}]
    sk("apply", "migrations", "--recursive", "--again", "--yes")
    assert project.changes("prod") == {}


def test_a_folder_is_proved_with_all_its_workspaces(sk):
    text = ONE + 'output "a" {\n  value = terraform.workspace == "blue" ? file("main.tf") : ""\n}\n'
    Project(sk).root("app", text).apply("app").apply("app", workspace="blue").run(
        "app", "workspace", "select", "default"
    )
    found = refusal(
        sk, {}, "rename", "terraform_data.a", "terraform_data.b", verify=True, cwd=sk.folder / "app"
    )
    assert (found["code"], found["addresses"]) == ("plan-differs", ["output.a"])
    assert "blue" in found["where"]


def test_a_changed_value_is_refused(sk):
    text = 'resource "terraform_data" "a" {\n  input = filemd5("main.tf")\n}\n'
    Project(sk).root(".", text).apply(".")
    found = refusal(sk, {}, "rename", "terraform_data.a", "terraform_data.b", verify=True)
    assert (found["code"], found["addresses"]) == ("plan-differs", ["terraform_data.b"])


def test_a_pending_change_must_stay_the_same_one(sk):
    project = Project(sk).root(".", ONE).apply(".")
    project.write({"main.tf": ONE.replace('= "a"', '= filemd5("main.tf")')})
    assert (
        refusal(sk, {}, "rename", "terraform_data.a", "terraform_data.b", verify=True)["code"]
        == "plan-differs"
    )
    project.write({"main.tf": ONE.replace('= "a"', '= "new"') + ONE.replace('"a" {', '"more" {')})
    result = project.refactor(".", "rename", "terraform_data.*", "terraform_data.the_*")
    assert (result["verdict"], result["states"][0]["changes_left"]) == ("no-harm", 2)
    assert project.changes(".") == {
        "terraform_data.the_a": ["update"],
        "terraform_data.the_more": ["create"],
    }


def test_the_new_code_of_a_module_behind_another_is_what_is_planned(sk):
    inner = (
        'locals {\n  a = filemd5("${path.module}/main.tf")\n}\noutput "a" {\n  value = local.a\n}\n'
    )
    through = 'module "{0}" {{\n  source = "{1}"\n}}\noutput "a" {{\n  value = module.{0}.a\n}}\n'
    project = Project(sk).write(
        {"lib/inner/main.tf": inner, "lib/outer/main.tf": through.format("inner", "../inner")}
    )
    project.root("app", through.format("outer", "./modules/outer"))
    (sk.folder / "app/modules").symlink_to("../lib")
    project.apply("app")
    names = [f"module.outer.module.inner.local.{name}" for name in "ab"]
    assert (
        refusal(sk, {}, "rename", *names, verify=True, cwd=sk.folder / "app")["code"]
        == "plan-differs"
    )


def test_a_narrowed_plan_proves_nothing(sk):
    Project(sk).root(".", ONE).apply(".")
    found = refusal(
        sk,
        {},
        "rename",
        "terraform_data.a",
        "terraform_data.b",
        "--tf-arg=-target=module.x",
        verify=True,
    )
    assert "full plan" in found["message"]


def test_code_that_no_plan_has_an_instance_of_is_named(sk):
    project = (
        Project(sk)
        .root(".", ONE + 'resource "terraform_data" "off" {\n  count = 0\n}\n')
        .apply(".")
    )
    result = project.refactor(".", "rename", "terraform_data.off", "terraform_data.idle")
    assert [each["message"] for each in result["diagnostics"]] == [
        "no plan has an instance of terraform_data.off, so that code is not proved"
    ]


@pytest.mark.parametrize("names", ['["a", "c"]', '["b", "a", "c"]', '["a", "b"]'])
def test_a_list_that_has_changed_since_the_last_apply_is_refused(sk, names):
    text = TEAM.replace('variable "names" {}', 'locals {\n  names = ["a", "b", "c"]\n}').replace(
        "var.", "local."
    )
    text = text.replace("local.names[count.index]", "upper(local.names[count.index])")
    Project(sk).root(".", text).apply(".")
    changed = {"main.tf": text.replace('["a", "b", "c"]', names)}
    assert (
        refusal(sk, changed, "for-each", "terraform_data.team", verify=True)["code"]
        == "list-changed"
    )


@pytest.mark.parametrize(
    ("names", "word"),
    [
        ('["a", "b", "a"]', "same key"),
        ('[sensitive("a"), "b"]', "sensitive"),
        ('[terraform_data.a.id, "b"]', "not known"),
    ],
)
def test_keys_that_for_each_would_not_take_are_refused(sk, names, word):
    Project(sk).write({"modules/team/main.tf": TEAM}).root("app", ONE + call(names)).apply("app")
    found = refusal(
        sk, {}, "for-each", "module.team.terraform_data.team", verify=True, cwd=sk.folder / "app"
    )
    assert (found["code"], found["where"]) == ("unusable-keys", "../modules/team/main.tf:4")
    assert word in found["message"]


def test_lists_of_objects_numbers_and_maps_and_module_calls(sk):
    text = """
    locals {
      users = [{ name = "zed", age = 3 }, { name = "abe", age = 4, admin = true }]
      ports = [443, 80]
      sizes = { large = 8, small = 1 }
    }

    module "user" {
      source = "./user"
      count  = length(local.users)
      age    = lookup(local.users[count.index], "age") * count.index
    }

    resource "terraform_data" "port" {
      count = length(local.ports)
      input = [element(local.ports, count.index), element(local.ports, count.index + 1)]
    }

    resource "terraform_data" "size" {
      count = length(local.sizes)
      input = [keys(local.sizes)[count.index], values(local.sizes)[count.index]]
    }

    import {
      to = terraform_data.port[1]
      id = "never"
    }

    output "all" {
      value = [module.user[*].id, module.user[1].id, terraform_data.port.*.input[0], terraform_data.size, length(module.user)]
    }
    """
    user = 'variable "age" {}\nresource "terraform_data" "a" {\n  input = var.age\n}\noutput "id" {\n  value = terraform_data.a.id\n}\n'
    project = Project(sk).write({"user/main.tf": user}).root(".", text).apply(".").apply(".")
    for arguments in (["module.user", "--key", "name"], ["terraform_data.*"]):
        assert "playbook_file" not in project.refactor(".", "for-each", *arguments)
    assert project.changes(".") == {}
    assert project.is_formatted("main.tf", "moved.tf")


def test_a_module_that_is_not_local_is_not_downloaded_again(sk):
    project = Project(sk).write({"remote/main.tf": ONE})
    for command in (
        ["init", "-q"],
        ["add", "."],
        ["-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-qm", "a"],
    ):
        sk.run("git", *command, cwd=sk.folder / "remote")
    project.root(
        "app", f'module "a" {{\n  source = "git::file://{sk.folder}/remote"\n}}\n{ONE}'
    ).apply("app")
    (sk.folder / "remote").rename(sk.folder / "gone")
    for arguments in (
        ["rename", "module.a", "module.b"],
        ["extract", "module.a", "--module", "b"],
        ["split", "module.a", "--into", "../b"],
    ):
        assert (
            sk.json("refactor", *arguments, "--dry-run", cwd=sk.folder / "app")["verdict"]
            == "verified"
        )
    found = refusal(
        sk,
        {},
        "rename",
        "module.a.terraform_data.a",
        "module.a.terraform_data.b",
        cwd=sk.folder / "app",
    )
    assert "not a local module" in found["message"]


def test_provider_aliases_and_typed_variables_in_an_extracted_module(sk):
    text = """
    provider "null" {
      alias = "west"
    }

    locals {
      tags = { team = "a" }
    }

    resource "random_integer" "port" {
      min     = 1
      max     = 9
      keepers = local.tags
    }

    resource "null_resource" "a" {
      provider = null.west
      triggers = merge(local.tags, { port = random_integer.port.result })
    }

    resource "random_pet" "a" {
      keepers = { a = null_resource.a.id }
    }
    """
    project = Project(sk).root(".", text).apply(".")
    project.refactor(".", "extract", "null_resource.a", "random_pet.a", "--module", "m")
    assert project.changes(".") == {}
    assert (sk.folder / "modules/m/variables.tf").read_text() == (
        'variable "tags" {\n  type = map(string)\n}\n\nvariable "port_integer_result" {\n  type = number\n}\n'
    )
    assert project.is_formatted()


@pytest.mark.parametrize("backend", usually(["local"], ["local", "s3"]))
def test_a_split_whose_new_root_reads_the_old_in_each_workspace(sk, request, backend):
    text = """
    variable "size" {}

    resource "random_password" "db" {
      length = var.size
    }

    resource "terraform_data" "app" {
      input = [random_password.db.result, var.size, terraform.workspace]
    }

    output "app" {
      value = terraform_data.app.id
    }
    """
    project = Project(sk, bucket=request.getfixturevalue("bucket") if backend == "s3" else None)
    project.write({"db/env/all.tfvars": "size = 9\n"}).root("db", text)
    given = "-var-file=env/all.tfvars"
    project.apply("db", given).apply("db", given, workspace="blue")
    project.refactor(
        "db", "split", "terraform_data.app", "output.app", "--into", "../app", f"--tf-arg={given}"
    )
    for workspace in ("default", "blue"):
        assert [project.changes(each, given, workspace=workspace) for each in ("db", "app")] == [
            {},
            {},
        ]
    assert (
        "sensitive(data.terraform_remote_state.db.outputs.db_password_result)"
        in (sk.folder / "app/main.tf").read_text()
    )


def test_a_split_into_a_state_that_is_in_use_is_refused(sk, bucket):
    Project(sk, bucket=bucket).root("app", ONE).apply("app")
    for key in ("right", "app/terraform.tfstate"):
        arguments = (
            "split",
            "terraform_data.a",
            "--into",
            "../b",
            "--backend-config",
            f"key={key}",
        )
        assert refusal(sk, {}, *arguments, cwd=sk.folder / "app")["code"] == "state-exists"


@pytest.mark.full
def test_a_unit_with_a_shared_source(sk, bucket):
    project = Project(sk, "terragrunt", bucket)
    module = (
        TEAM.replace("{}", "{ type = list(string) }")
        + 'module "inner" {\n  source = "../inner"\n  id     = terraform_data.team[0].id\n}\n'
    )
    inner = 'variable "id" {}\nresource "terraform_data" "a" {\n  input = var.id\n}\n'
    project.write({"modules/team/main.tf": module, "modules/inner/main.tf": inner})
    for name, names in {"dev": '["a"]', "prod": '["b", "a"]'}.items():
        unit = f'terraform {{\n  source = "../../modules//team"\n}}\n\ninputs = {{\n  names = {names}\n}}\n'
        project.root(f"live/{name}", unit=unit).apply(f"live/{name}")
    found = refusal(sk, {}, "rename", "var.names", "var.members", cwd=sk.folder / "live/dev")
    assert found["code"] == "other-callers" and "../prod" in found["message"]
    project.refactor("live", "rename", "var.names", "var.members", "--recursive")
    project.refactor("live", "for-each", "terraform_data.team", "--recursive")
    assert (project.changes("live/dev"), project.changes("live/prod")) == ({}, {})
    project.refactor(
        "live/dev", "split", "module.inner", "--into", "../inner", "--exclude", "live/prod"
    )
    assert (project.changes("live/dev"), project.changes("live/inner")) == ({}, {})


def test_an_old_release_gets_a_playbook(sk):
    text = 'locals {\n  names = ["b", "a"]\n}\nresource "null_resource" "a" {\n  count    = length(local.names)\n  triggers = { name = local.names[count.index] }\n}\n'
    tf = Terraform(sk, "0.12").write(text).init().apply()
    for arguments in (
        ["rename", "null_resource.a", "null_resource.b"],
        ["for-each", "null_resource.b"],
    ):
        result = sk.json("refactor", *arguments, "--binary", tf.binary, "--yes")
        sk("apply", result["playbook_file"], "--binary", tf.binary, "--yes")
        assert tf.plan() == 0
    assert not (sk.folder / "moved.tf").exists()


def test_a_root_output_and_a_root_variable_are_renamed(sk):
    text = 'variable "a" {}\nvariable "b" {}\noutput "a" {\n  value = [var.a, var.b]\n}\n'
    project = (
        Project(sk).write({"terraform.tfvars": "a = 1\n"}).root(".", text).apply(".", "-var=b=2")
    )
    project.refactor(".", "rename", "var.*", "var.the_*", "--tf-arg=-var=b=2")
    project.refactor(".", "rename", "output.a", "output.both", "--tf-arg=-var=the_b=2")
    assert project.changes(".", "-var=the_b=2") == {}


def test_a_split_takes_objects_whose_moves_are_pending_and_leaves_a_used_folder_alone(sk):
    project = Project(sk).root("app", ONE + "terraform {}\n").apply("app")
    for old, new in ("ab", "bc"):
        project.refactor("app", "rename", f"terraform_data.{old}", f"terraform_data.{new}")
    left = sk.write("net/.terraform/left", "").parent
    arguments = ("split", "terraform_data.c", "--into", "../net")
    sk("refactor", *arguments, "--dry-run", cwd=sk.folder / "app")
    assert [path.name for path in left.iterdir()] == ["left"]
    project.refactor("app", *arguments)
    assert (project.changes("app"), project.changes("net")) == ({}, {})


def test_a_new_unit_gets_no_secret_input(sk):
    variables = "".join(
        f'variable "{name}" {{\n  type      = string\n  sensitive = true\n}}\n' for name in "abc"
    )
    unit = 'locals {\n  common = { a = "s3cr3t-a" }\n}\ninputs = merge(local.common, {\n  b = get_env("B", "s3cr3t-b")\n  c = get_env("C")\n})\n'
    sk.env["C"] = "from-the-shell"
    project = (
        Project(sk, "terragrunt")
        .root("app", variables + ONE.replace('= "a"', "= [var.a, var.b, var.c]"), unit)
        .apply("app")
    )
    sk("refactor", "split", "terraform_data.a", "--into", "../new", "--yes", cwd=sk.folder / "app")
    text = (sk.folder / "new/terragrunt.hcl").read_text()
    assert "s3cr3t" not in text and 'get_env("C")' in text and project.is_formatted("new")


def test_what_is_pending_must_be_applied_first(sk):
    project = Project(sk).write({"terraform.tfvars": 'names = ["a"]\n'}).root(".", TEAM).apply(".")
    project.refactor(".", "rename", "terraform_data.team", "terraform_data.user")
    assert (
        refusal(sk, {}, "for-each", "terraform_data.user", verify=True)["code"] == "pending-moves"
    )
    project.apply(".")
    sk("refactor", "for-each", "terraform_data.user", "--yes")
    assert (
        refusal(sk, {}, "rename", "var.names", "var.users", verify=True)["code"]
        == "pending-playbook"
    )


def test_a_backend_that_init_points_at_one_environment_is_not_written_into_code(sk, bucket):
    project = Project(sk, bucket=bucket)
    project.write({"app/main.tf": ONE + project.layout.block(None)}).run(
        "app", "init", "-backend-config=key=prod/app.tfstate"
    )
    found = refusal(sk, {}, "split", "terraform_data.a", "--into", "../new", cwd=sk.folder / "app")
    assert "--backend-config key=" in found["hint"]


def test_a_unit_whose_source_is_an_expression_is_a_caller_if_terragrunt_says_so(sk):
    project = Project(sk, "terragrunt").write(
        {"modules/app/main.tf": TEAM, "modules/db/main.tf": ONE}
    )
    for name in ("dev/app", "dev/db", "prod/app"):
        project.root(
            name,
            unit='terraform {\n  source = "../../modules//${basename(get_terragrunt_dir())}"\n}\n',
        )
    found = refusal(sk, {}, "for-each", "terraform_data.team", cwd=sk.folder / "prod/app")
    assert found["message"].endswith(": ../../dev/app")


def test_a_split_of_a_unit_whose_inputs_are_merged(sk):
    text = ONE + 'resource "terraform_data" "b" {\n  input = terraform_data.a.id\n}\n'
    project = (
        Project(sk, "terragrunt")
        .root("app", text, "inputs = merge({ a = 1 }, { b = 2 })\n")
        .apply("app")
    )
    project.refactor("app", "split", "terraform_data.a", "--into", "../new")
    assert (project.changes("app"), project.changes("new")) == ({}, {})
