"""`convert tfmigrate` and `convert terragrunt`."""

import json
import re
import shutil

import pytest
from ruamel.yaml import YAML

from lab import programs
from lab.states import CORPUS, ids, resource, state
from lab.terraform import Terraform


def migration(*actions, kind="state", settings=""):
    return f'migration "{kind}" "test" {{\n  {settings}\n  actions = [{", ".join(map(json.dumps, actions))}]\n}}\n'


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ("""mv t.a[0] 't.c["k y"]'""", ['t.c["k y"]', 't.b_1["x"]', "module.m.t.a"]),
        ("rm t.a module.m", ['t.b_1["x"]']),
        ("xmv t.b_* t.c_$1", ["t.a[0]", 't.c_1["x"]', "module.m.t.a"]),
        ("xmv t.* t.$${1}_new", ["t.a_new[0]", 't.b_1_new["x"]', "module.m.t.a"]),
        (
            """xmv 't.b_1["*"]' 'module.n["$1"].t.b'""",
            ["t.a[0]", 'module.n["x"].t.b', "module.m.t.a"],
        ),
        ("""xmv 't.b_*["*"]' 't.$2["$1"]'""", ["t.a[0]", 't.x["1"]', "module.m.t.a"]),
        ("xmv module.m.* module.n.$1", ["t.a[0]", 't.b_1["x"]', "module.n.t.a"]),
        (
            "xmv * module.all.$1",
            ["module.all.t.a[0]", 'module.all.t.b_1["x"]', "module.all.module.m.t.a"],
        ),
        ("mv t.a t.${env.NAME}", ["t.given[0]", 't.b_1["x"]', "module.m.t.a"]),
    ],
)
def test_a_migration_becomes_a_playbook_that_does_the_same(sk, action, expected):
    path = sk.write(
        "terraform.tfstate",
        state(resource("t.a", 0), resource("t.b_1", "x"), resource("module.m.t.a")),
    )
    done = sk("convert", "tfmigrate", sk.write("m.hcl", migration(action)))
    assert ("anchored" in done.stderr) == action.startswith("xmv")
    sk("apply", sk.write("m.yaml", done.stdout), "--var", "NAME=given", "--yes", "--again")
    assert sorted(ids(path.read_bytes())) == sorted(expected)


def test_a_folder_with_json_imports_and_a_move_between_states(sk):
    actions = [
        "import t.a '{{ id }}'",
        "replace-provider registry.terraform.io/-/null registry.terraform.io/hashicorp/null",
    ]
    sk.write(
        "old/01.json",
        json.dumps({"migration": {"state": {"first": {"actions": actions, "force": True}}}}),
    )
    sk.write(
        "old/02.hcl",
        migration("mv t.a t.b", kind="multi_state", settings='from_dir = "a"\n to_dir = "b"'),
    )
    assert "`force` is not carried over" in sk("convert", "tfmigrate", "old", "--out", "new").stderr
    assert "--state a --verify" in (sk.folder / "new/02.yaml").read_text()
    assert "would overwrite" in sk.refuses("convert", "tfmigrate", "old", "--out", "new")
    sk.write("a/terraform.tfstate", state(resource("t.z")))
    assert 'id = "{{ id }}"' in sk("plan", "new/01.yaml", "-s", "a", "--format", "hcl").stdout
    sk.write("a/terraform.tfstate", state(resource("t.a")))
    sk.write("b/main.tf", 'resource "t" "b" {}\n')
    sk("apply", "new/02.yaml", "-s", "a", "--yes")
    assert sk.addresses("b") == ["t.b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (migration("mv t.a"), "action 1: `mv` with 1 arguments"),
        (migration("mv t.a t.b", "xmv t.* t.$1_x"), "action 2: in t.$1_x"),
        (migration("""xmv 't.a["x-*"]' 't.a["$1"]'"""), "inside a key"),
        (migration("import t.a[0] x", "mv t.a t.b"), "statekit runs imports last"),
        (migration("import module.m.t.a x", "xmv t.* u.$1"), "statekit runs imports last"),
        ('migration "state" "a" {\n  actions = [\n}\n', "does not parse"),
    ],
)
def test_a_migration_that_cannot_be_converted(sk, text, message):
    assert message in sk.refuses("convert", "tfmigrate", sk.write("m.hcl", text))


ROOT_FILE = """# The root.
terragrunt = {
  remote_state {
    backend = "s3"

    config {
      bucket = "acme" // A } in a comment.
      key    = "${path_relative_to_include()}/terraform.tfstate"
      region = "${get_env("STATE_REGION", "eu-west-1")}"
    }
  }

  terraform = {
    extra_arguments "vars" {
      commands           = ["${get_terraform_commands_that_need_vars()}"]
      optional_var_files = ["${get_parent_tfvars_dir()}/common.tfvars"]
    }

    extra_arguments "locks" {
      commands  = ["${get_terraform_commands_that_need_locking()}", "console"]
      arguments = ["-lock-timeout=5m"]
    }
  }
}
"""
UNIT_FILE = """# Before the block {
name = "a } b # c terragrunt = {"

/* The unit's own settings. */
terragrunt = {
  include = {
    path = "${find_in_parent_folders()}"
  }

  dependencies {
    paths = ["../network"]
  }
}

policy = <<EOF
{
  "Resource": "home/${aws:username}/%{x}"
}
EOF

tags {
  Team = "ops" # Kept.
}
config = {
  a.b = "${not_a_template}",
  "c d" = [1, 2.5, true]
}
"""
SHARED = '# Shared.\nregion = "eu" // Why.\nno = "no"\nzones = [\n  "a", # First.\n  "b",\n]\nsizes = {\n  "x.y" = 1\n}\nnone = []\ntext = <<E\n${a}\nE\n'


@pytest.mark.slow
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_real_terragrunt_renders_the_converted_tree(sk, newline):
    old = {
        "terraform.tfvars": ROOT_FILE,
        "prod/app/terraform.tfvars": UNIT_FILE,
        "prod/network/terraform.tfvars": 'terragrunt = {\n  include {\n    path = "../../terraform.tfvars"\n  }\n}\n',
        "prod/plain/terraform.tfvars": 'note = "no terragrunt here"\n',
        "common.tfvars": SHARED,
    }
    for name, text in old.items():
        sk.write(f"live/{name}", text.replace("\n", newline))
    convert = ("convert", "terragrunt", "live", "--shared", "common.tfvars")
    assert "+inputs = local.variables" in sk(*convert, code=1).stdout
    assert not list(sk.folder.rglob("*.hcl"))
    assert "delete live/prod/app/terraform.tfvars" in sk(*convert, "--yes").stderr
    assert (len(list(sk.folder.rglob("*.hcl"))), len(list(sk.folder.rglob("*.tfvars")))) == (3, 5)

    def render(unit):
        env = {"TG_TF_PATH": programs.binary("1.15")}
        return json.loads(
            sk.run(
                programs.binary("terragrunt"), "render", "--json", cwd=sk.folder / unit, env=env
            ).stdout
        )

    app = render("live/prod/app")
    assert app["remote_state"]["config"] == {
        "bucket": "acme",
        "key": "prod/app/terraform.tfstate",
        "region": "eu-west-1",
    }
    assert (
        render("live/prod/network")["remote_state"]["config"]["key"]
        == "prod/network/terraform.tfstate"
    )
    assert app["inputs"] == {
        "name": "a } b # c terragrunt = {",
        "policy": '{\n  "Resource": "home/${aws:username}/%{x}"\n}\n',
        "tags": {"Team": "ops"},
        "config": {"a.b": "${not_a_template}", "c d": [1, 2.5, True]},
    }
    assert {"plan", "console"} <= set(app["terraform"]["extra_arguments"]["locks"]["commands"])
    written = "".join(
        path.read_text() for path in sk.folder.rglob("*") if path.suffix in (".hcl", ".yaml")
    )
    assert all(
        c in written
        for c in (
            "The root.",
            "A } in",
            "Before the block {",
            "own settings",
            "Kept.",
            "Why.",
            "First.",
        )
    )
    shared = YAML(typ="safe").load(sk.folder / "live/common.yaml")
    assert shared == {
        "region": "eu",
        "no": "no",
        "zones": ["a", "b"],
        "sizes": {"x.y": 1},
        "none": [],
        "text": "${a}\n",
    }
    assert "exists already" in sk(*convert, "--yes").stderr


def test_one_file_that_does_not_parse_stops_the_whole_tree(sk):
    sk.write("live/terraform.tfvars", ROOT_FILE)
    sk.write("live/app/terraform.tfvars", 'terragrunt = {\n  iam_role = = "x"\n}\n')
    assert "live/app/terraform.tfvars:2" in sk.refuses("convert", "terragrunt", "live", "--yes")
    assert not list(sk.folder.rglob("*.hcl"))


def converted_case(sk, name):
    """Gives what real Terragrunt prints for the unit, once the old files are deleted."""
    shutil.copytree(CORPUS / "cases" / name, sk.folder, dirs_exist_ok=True)

    def run(*arguments):
        said = sk("convert", "terragrunt", ".", "--yes").stderr
        for old in re.search("delete (.*)", said)[1].split(", "):
            (sk.folder / old).unlink()
        env = {"TG_TF_PATH": programs.binary("1.15")}
        return sk.run(
            programs.binary("terragrunt"), *arguments, cwd=sk.folder / "app", env=env
        ).text

    return run


@pytest.mark.slow
@pytest.mark.parametrize("form", ["as it is", "as an argument", "by its fallback"])
def test_a_parents_variables_still_reach_the_plan(sk, form):
    run, root = converted_case(sk, "terragrunt-var-files"), sk.folder / "terraform.tfvars"
    if form == "as an argument":
        root.write_text(
            root.read_text().replace('optional_var_files = ["', 'arguments = ["-var-file=')
        )
    if form == "by its fallback":
        (sk.folder / "common.tfvars").rename(sk.folder / "app/none")
    assert 'size = "large"' in run("plan", "-no-color")


@pytest.mark.slow
def test_a_parent_with_another_name_is_converted_too(sk):
    run = converted_case(sk, "terragrunt-named-parent")
    sk.write("app/main.tf", 'terraform {\n backend "local" {}\n}\noutput "o" {\n value = 1\n}\n')
    run("apply", "-auto-approve")
    assert sk.one("validate", "app", "--binary", programs.binary("terragrunt"))[
        "location"
    ].endswith("/s.tfstate")


def test_another_prefix_of_a_found_path_needs_a_person(sk):
    converted_case(sk, "terragrunt-var-files")
    root = sk.folder / "terraform.tfvars"
    root.write_text(root.read_text().replace("get_tfvars_dir", "get_parent_tfvars_dir"))
    assert "remove its prefix" in sk.refuses("convert", "terragrunt", ".", "--yes")


INCLUDING = 'terragrunt = {\n  include {\n    path = "%s"\n  }\n}\n'
FINDING = INCLUDING % "${find_in_parent_folders()}"
VALUES = """
names  = ["a", "b"]
count_ = 1e3
is_on  = false
digits = "12"
text   = "run 2e5 ${x} %{y}"
/* Two
   lines. */
tags {
  Team = "ops"
}
"""
UNTYPED = """
terraform {
  backend "local" {}
}
variable "names" {}
variable "count_" {}
variable "is_on" {}
variable "digits" { type = any }
variable "text" {}
variable "tags" { default = {} }
variable "size" { default = "small" }
resource "terraform_data" "each" { count = length(var.names) }
output "all" { value = [var.names, var.count_, var.is_on, var.digits, var.text, var.tags, var.size] }
"""


@pytest.mark.slow
@pytest.mark.parametrize("parent", ["only settings", "a unit too"])
def test_run_all_works_on_the_converted_tree_and_values_keep_their_types(sk, parent):
    path = f"{sk.folder}/states/${{path_relative_to_include()}}/s.json"
    root = f'terragrunt = {{\nremote_state {{\nbackend = "local"\nconfig {{\npath = "{path}"\n}}\n}}\n}}\n'
    sk.write("live/terraform.tfvars", f'{root}size = "large"\n{VALUES}')
    sizes = {"app": "small", "db": "small"} | ({".": "large"} if parent == "a unit too" else {})
    sk.write("live/app/terraform.tfvars", FINDING + VALUES)
    source = 'terraform {\n source = "../../module"\n }\n include'
    by_path = INCLUDING % "${get_tfvars_dir()}/../terraform.tfvars"
    sk.write("live/db/terraform.tfvars", VALUES + by_path.replace("include", source))
    for folder in ("module", *(f"live/{name}" for name in sizes if name != "db")):
        sk.write(f"{folder}/main.tf", UNTYPED)
    sk("convert", "terragrunt", "live", "--yes")
    assert "/* Two\n   lines. */" in (sk.folder / "live/app/terragrunt.hcl").read_text()
    for old in sk.folder.rglob("terraform.tfvars"):
        old.unlink()
    env = {"TG_TF_PATH": programs.binary("1.15"), "TG_NON_INTERACTIVE": "true"}
    run_all = programs.binary("terragrunt"), "run", "--all", "--", "apply"
    sk.run(*run_all, cwd=sk.folder / "live", env=env)
    for name, size in sizes.items():
        applied = (sk.folder / "states" / name / "s.json").read_bytes()
        values = [["a", "b"], 1000, False, "12", "run 2e5 ${x} %{y}", {"Team": "ops"}, size]
        assert json.loads(applied)["outputs"]["all"]["value"] == values
        assert len(ids(applied)) == 2


@pytest.mark.slow
def test_a_list_for_a_variable_with_no_type_gives_two_instances_in_the_old_order_of_files(sk):
    sk.write("app/terraform.tfvars", 'terragrunt = {}\nnames = ["a", "b"]\nsize = "small"\n')
    sk.write("app/a.auto.tfvars", 'size = "large"\n')
    code = 'variable "names" {}\nvariable "size" {}\noutput "o" { value = var.size }\n'
    sk.write("app/main.tf", code + 'resource "terraform_data" "a" { count = length(var.names) }\n')
    sk("convert", "terragrunt", "app", "--yes")
    (sk.folder / "app/terraform.tfvars").unlink()
    env = {"TG_TF_PATH": programs.binary("1.15"), "TF_VAR_names": "ignored"}
    plan = programs.binary("terragrunt"), "plan", "-no-color"
    said = sk.run(*plan, cwd=sk.folder / "app", env=env).text
    assert ("2 to add" in said, 'o = "large"' in said) == (True, True)


def reading(path):
    return f'terragrunt = {{\nterraform {{\nextra_arguments "v" {{\noptional_var_files = ["{path}"]\n}}\n}}\n}}\n'


@pytest.mark.parametrize(
    "files",
    [
        {"terraform.tfvars": reading("${get_parent_tfvars_dir()}/terraform.tfvars")},
        {"terraform.tfvars": reading("${find_in_parent_folders()}")},
        {"top.tfvars": reading("${get_parent_tfvars_dir()}/top.tfvars")},
        {"prod/app/terraform.tfvars": INCLUDING % '${get_env("PARENT", "")}'},
        {"prod/root.hcl": ""},
        {"prod/root.tfvars": ROOT_FILE},
    ],
    ids=["by name", "by search", "named parent", "unknown parent", "hidden", "hidden later"],
)
def test_what_would_silently_read_another_file_or_none_is_refused(sk, files):
    tree = {"terraform.tfvars": ROOT_FILE, "prod/app/terraform.tfvars": FINDING, **files}
    for name, text in tree.items():
        sk.write(name, text)
    assert "[not-convertible]" in sk.refuses("convert", "terragrunt", ".", "--yes")
    assert sum(path.is_file() for path in sk.folder.rglob("*")) == len(tree)


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["skip = true", "lock {\nbackend = 1\n}", "other = 1"])
def test_terragrunt_itself_stops_at_a_setting_that_was_only_warned_of(sk, setting):
    sk.write("terraform.tfvars", f"terragrunt = {{\n{setting}\n}}\n")
    sk.write("main.tf", "")
    assert "Terragrunt has no" in sk("convert", "terragrunt", ".", "--yes").stderr
    env = {"TG_TF_PATH": programs.binary("1.15")}
    assert "Unsupported" in sk.run(programs.binary("terragrunt"), "plan", env=env, code=1).text


@pytest.mark.slow
@pytest.mark.parametrize("to_workspace", ["prod", "default"])
def test_a_move_between_states_lands_in_its_workspace(sk, to_workspace):
    code = 'resource "terraform_data" "x" {}\n'
    a, b = Terraform(sk, "1.15", "a").write(code), Terraform(sk, "1.15", "b").write(code)
    a("workspace", "new", "stage")
    a.apply().write("")("workspace", "select", "default")
    for name in ("prod", "selected"):
        b("workspace", "new", name)
    settings = (
        f'from_dir = "a"\nfrom_workspace = "stage"\nto_dir = "b"\nto_workspace = "{to_workspace}"'
    )
    text = migration("mv terraform_data.x terraform_data.x", kind="multi_state", settings=settings)
    sk("convert", "tfmigrate", sk.write("m.hcl", text), "--out", ".")
    command = re.search("Run it with: (.*)", (sk.folder / "m.yaml").read_text())[1]
    sk.run("sh", "-c", f"{command} --yes --binary {a.binary}")
    b("workspace", "select", to_workspace)
    assert (b.plan(), sk.addresses("a?workspace=stage")) == (0, [])


def test_the_output_says_how_to_mark_what_tfmigrate_has_applied(sk):
    settings = (
        'tfmigrate {\n migration_dir = "./old"\n history {\n storage "%s" {\n %s\n }\n }\n}\n'
    )
    sk.write(".tfmigrate.hcl", settings % ("local", 'path = "old/history.json"'))
    sk.write("old/history.json", '{"version": 1, "records": {"1.hcl": {}}}')
    sk.write("old/1.hcl", migration("mv t.a t.b", "mv t.c t.a"))
    sk.write("old/2.hcl", migration("mv t.a t.d"))
    sk.write("terraform.tfstate", state(resource("t.a"), resource("t.b")))
    said = sk("convert", "tfmigrate", ".", "--out", "new").stderr
    (command,) = (line for line in said.splitlines() if "--mark-applied" in line)
    assert [change["to"] for change in sk.one("plan", "new")["changes"]] == ["t.d"]
    sk.run("sh", "-c", command)
    assert [change["to"] for change in sk.one("plan", "new")["changes"]] == ["t.d"]
    sk.write(".tfmigrate.hcl", settings % ("s3", 'bucket = "b"'))
    (sk.folder / "old/history.json").unlink()
    said = sk("convert", "tfmigrate", "old").stderr
    assert ("--status unapplied" in said, said.count("--mark-applied")) == (True, 2)
    assert "[not-convertible]" in sk.refuses("convert", "tfmigrate", "old", "--out", "other")
    sk("convert", "tfmigrate", "old/2.hcl", "--out", "other")
