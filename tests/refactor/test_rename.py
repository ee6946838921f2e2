import pytest

from lab.projects import code, refusal, rewritten

WEB = 'resource "aws_instance" "web" {}\n'
MOVED = "moved {\n  from = aws_instance.web\n  to   = aws_instance.app\n}\n"
NAMES = ("rename", "aws_instance.web", "aws_instance.app")
CALL = 'module "m" {\n  source = "./m"\n%s}\n'


# NAME is where the name must change. Every other `web` must stay.
@pytest.mark.parametrize(
    "text",
    [
        'output "a" { value = "${aws_instance.NAME.id} aws_instance.web $${aws_instance.web} $$${aws_instance.web}" } # aws_instance.web',
        'output "a" {\n  value = <<-EOT\n    aws_instance.web %{for i in aws_instance.NAME.*.id}${i}%{endfor}\n  EOT\n}',
        "locals { a = [aws_instance.NAME[*].id, aws_instance.NAME.0.id, -aws_instance.NAME.n + 1e3 * aws_instance.NAME.n] }",
        "locals { a = [data.aws_instance.web.id, module.m.aws_instance.web, aws_instance.web2, aws_instance.web-a, resource.aws_instance.NAME] }",
        "locals { a = [for aws_instance in aws_instance.NAME : aws_instance.web] }",
        'locals { a = "%{for k, aws_instance in aws_instance.NAME}${aws_instance.web}%{endfor}${aws_instance.NAME.id}" }',
        "locals {\n  a = {\n    web = b\n    (aws_instance.NAME.id) = 1\n  }\n}",
        'resource "a" "b" {\n  dynamic "aws_instance" {\n    for_each = aws_instance.NAME\n    content { a = aws_instance.web }\n  }\n}',
        'resource "a" "b" {\n  dynamic "aws_instance" {\n    for_each = []\n    iterator = it\n    content { a = aws_instance.NAME }\n  }\n}',
        'resource "a" "b" {\n  provider = aws_instance.web\n  depends_on = [aws_instance.NAME]\n  lifecycle {\n    ignore_changes = [aws_instance.web]\n    replace_triggered_by = [aws_instance.NAME.id]\n  }\n}',
        'import {\n  to = aws_instance.NAME\n  id = "web"\n}',
        'check "c" {\n  assert {\n    condition = aws_instance.NAME.id != ""\n  }\n}',
        "moved {\n  from = aws_instance.old\n  to = aws_instance.web\n}",
    ],
)
def test_references_are_found_by_the_tree_and_by_scope(sk, text):
    after = rewritten(sk, {"main.tf": WEB + text.replace("NAME", "web")}, *NAMES)
    assert after == {
        "main.tf": WEB.replace("web", "app") + text.replace("NAME", "app"),
        "moved.tf": MOVED,
    }


def test_other_bytes_stay_and_new_lines_end_as_the_old_ones(sk):
    text = "\ufeff# é\r\nresource   aws_instance   web {\r\n\tx=1\r\n}\r\n\r\n\r\nlocals { a=aws_instance . web }"
    after = rewritten(sk, {"main.tf": text.encode(), "moved.tf": b"# Moves.\r\n"}, *NAMES)
    assert after == {
        "main.tf": text.replace("web", "app"),
        "moved.tf": f"# Moves.\n\n{MOVED}".replace("\n", "\r\n"),
    }


def test_overrides_tofu_files_and_tests_change_too(sk):
    test = 'run "a" {\n  assert { condition = aws_instance.NAME.id }\n}\nrun "b" {\n  module { source = "./other" }\n  assert { condition = aws_instance.web.id }\n}\n'
    files = {
        "main.tf": WEB,
        "main.tofu": WEB,
        "override.tf": WEB,
        "tests/a.tftest.hcl": test.replace("NAME", "web"),
    }
    expected = {name: text.replace("web", "app") for name, text in files.items()}
    assert rewritten(sk, files, *NAMES) == expected | {
        "tests/a.tftest.hcl": test.replace("NAME", "app"),
        "moved.tf": MOVED,
    }


def test_wildcards_reach_every_depth_and_blocks_go_into_the_module(sk):
    imports = 'import {\n  to = module.m["a"].aws_instance.%s\n  id = "i"\n}\n'
    files = {"main.tf": CALL % "  for_each = {}\n" + imports % "web", "m/main.tf": WEB}
    assert rewritten(sk, files, "rename", "**.aws_*.w*", "**.aws_*.new_w*") == {
        "main.tf": CALL % "  for_each = {}\n" + imports % "new_web",
        "m/main.tf": WEB.replace("web", "new_web"),
        "m/moved.tf": MOVED.replace("app", "new_web"),
    }


def test_a_playbook_names_every_call_and_follows_the_last_migration(sk):
    earlier = "moved {\n  from = aws_instance.old\n  to   = aws_instance.%s\n}\n"
    calls = CALL % "  count  = 2\n" + (CALL % "").replace('"m"', '"n"')
    files = {
        "main.tf": 'terraform { required_version = "~> 1.0.4" }\n' + calls,
        "m/main.tf": WEB + earlier % "web",
        "migrations/09_first.yaml": "",
    }
    after = rewritten(sk, files, "rename", "module.n.aws_instance.web", "module.n.aws_instance.app")
    assert after["m/main.tf"] == WEB.replace("web", "app") + earlier % "app"
    playbook = after["migrations/10_rename-web.yaml"]
    assert (
        "from: 'module.m[*].aws_instance.web'" in playbook
        and "to: module.n.aws_instance.app" in playbook
    )


def test_a_removed_block_follows_its_module(sk):
    removed = "removed {\n  from = module.%s.a_b.c\n}\n"
    after = rewritten(
        sk,
        {"main.tf": CALL % "" + removed % "m", "m/main.tf": WEB},
        "rename",
        "module.m",
        "module.n",
    )
    assert after["main.tf"].endswith(removed % "n")


def test_a_variable_with_its_callers_and_its_values(sk):
    files = {
        "main.tf": 'variable "a" {}\n'
        + CALL % "  a      = var.a # One.\n  b      = 2     # Two.\n",
        "m/main.tf": 'variable "a" {}\nlocals { x = var.a }\n',
        "m/a.tftest.hcl": "variables {\n  a = 1\n}\n",
        "env/prod.tfvars": "a  = 1\nbb = { a = 2 }\n",
    }
    assert rewritten(sk, files, "rename", "**.var.a", "**.var.longer_name") == {
        "main.tf": 'variable "longer_name" {}\nmodule "m" {\n  source      = "./m"\n  longer_name = var.longer_name # One.\n  b           = 2               # Two.\n}\n',
        "m/main.tf": 'variable "longer_name" {}\nlocals { x = var.longer_name }\n',
        "m/a.tftest.hcl": "variables {\n  longer_name = 1\n}\n",
        "env/prod.tfvars": "longer_name = 1\nbb          = { a = 2 }\n",
    }


@pytest.mark.parametrize(
    ("repetition", "use"),
    [
        ("", 'locals { a = [module.m.NAME, module.m["NAME"], module.m.other.id] }'),
        (
            "count = 1\n",
            "locals { a = [module.m[0].NAME, module.m[*].NAME, one(module.m[*]).NAME, length(module.m)] }",
        ),
        (
            "for_each = {}\n",
            'locals { a = [module.m["id"].NAME, values(module.m)[*].NAME, { for k, v in module.m : k.id => v.NAME }] }',
        ),
        (
            "for_each = {}\n",
            'resource "a" "b" {\n  for_each = module.m\n  a = each.value.NAME\n  depends_on = [module.m]\n}',
        ),
    ],
)
def test_an_output_is_followed_into_its_callers(sk, repetition, use):
    files = {
        "main.tf": CALL % repetition + use.replace("NAME", "id"),
        "m/main.tf": 'output "id" { value = 1 }\n',
    }
    assert rewritten(sk, files, "rename", "module.m.output.id", "module.m.output.key") == {
        "main.tf": CALL % repetition + use.replace("NAME", "key"),
        "m/main.tf": 'output "key" { value = 1 }\n',
    }


@pytest.mark.parametrize(
    ("files", "names", "where"),
    [
        ({"b.tf": "# B.\n" + WEB.replace("web", "app")}, NAMES[1:], "b.tf:2"),
        (
            {"b.tf": "moved {\n  from = aws_instance.app\n  to = aws_instance.other\n}"},
            NAMES[1:],
            "b.tf:2",
        ),
        ({"b.tf.json": '{"locals":\n{"a": "${aws_instance.web.id}"}}'}, NAMES[1:], "b.tf.json:2"),
        (
            {"b.tf": 'resource "a" "b" {\n  depends_on = ["aws_instance.web"]\n}'},
            NAMES[1:],
            "b.tf:2",
        ),
        (
            {"b.tf": 'variable "a" {}', "a.tfvars.json": '{"a": 1}'},
            ("var.a", "var.b"),
            "a.tfvars.json:1",
        ),
        ({"b.tf": 'variable "a" {}', "a.tfvars": "a = 1\nb = 2"}, ("var.a", "var.b"), "a.tfvars:2"),
        (
            {"b.tf": CALL % "" + "locals { a = module.m }", "m/a.tf": 'output "a" { value = 1 }'},
            ("module.m.output.a", "module.m.output.b"),
            "b.tf:4",
        ),
        (
            {"b.tf": 'module "m" {\n  source = "a/b/c"\n}'},
            ("module.m.a_b.c", "module.m.a_b.d"),
            "b.tf:1",
        ),
    ],
)
def test_what_is_not_certain_is_refused_with_its_place(sk, files, names, where):
    found = refusal(sk, {"main.tf": WEB, **files}, "rename", *names)
    assert (found["code"], found["where"]) == ("cannot-rewrite", where)


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (("aws_instance.wbe", "aws_instance.a"), "Did you mean aws_instance.web"),
        (("aws_instance.web", "aws_eip.web"), "only the last name"),
        (("aws_instance.web", "module.m.aws_instance.web"), "refactor extract"),
        (("aws_instance.web[0]", "aws_instance.a[0]"), "has a key"),
        (("aws_instance.web", "aws_instance.web"), "is the old one"),
        (("aws_instance.*", "aws_instance.one"), "both be named"),
        (("aws_instance.web", 'aws_instance.a"{}'), "aws_instance.a"),
    ],
)
def test_a_wrong_address_says_what_is_wrong(sk, names, words):
    found = refusal(sk, {"main.tf": WEB + WEB.replace("web", "db")}, "rename", *names)
    assert words in f"{found['message']} {found.get('hint')}"


def test_a_root_variable_that_the_environment_sets_must_be_set_under_both_names(sk):
    files, names = {"main.tf": 'variable "a" { default = 1 }\n'}, ("rename", "var.a", "var.b")
    assert "TF_VAR_b" in refusal(sk, files, *names, env={"TF_VAR_a": "2"})["hint"]
    sk.env |= {"TF_VAR_a": "2", "TF_VAR_b": "2"}
    assert rewritten(sk, files, *names) == {"main.tf": code('variable "b" { default = 1 }\n')}


def test_a_root_output_that_others_may_read_is_not_renamed(sk):
    sk.run("git", "init", "-q")
    files = {
        "app/main.tf": 'output "id" { value = 1 }\n',
        "dns/main.tf": "locals { a = data.terraform_remote_state.app.outputs.id }",
    }
    found = refusal(sk, files, "rename", "output.id", "output.key", cwd=sk.folder / "app")
    assert "../dns/main.tf:1" in found["message"]


def test_a_variables_file_outside_the_root_must_have_the_new_name_too(sk):
    sk.run("git", "init", "-q")
    files = {
        "app/main.tf": 'variable "a" { default = 1 }\n',
        "envs/prod.tfvars": "a = 3\n",
        "db/main.tf": "",
        "db/env/prod.tfvars": "a = 2\n",
    }
    arguments = ("rename", "var.a", "var.b", "--dir", "app")
    assert refusal(sk, files, *arguments)["where"] == "envs/prod.tfvars:1"
    assert set(rewritten(sk, files | {"envs/prod.tfvars": "a = 3\nb = 3\n"}, *arguments)) == {
        "app/main.tf"
    }


def test_a_callers_test_that_runs_the_module_changes_too(sk):
    test = 'run "a" {\n  module { source = "./m" }\n  assert { condition = aws_instance.%s.id }\n}\nrun "b" {\n  assert { condition = aws_instance.web.id }\n}\n'
    files = {"main.tf": CALL % "" + WEB, "m/main.tf": WEB, "tests/m.tftest.hcl": test % "web"}
    assert (
        rewritten(sk, files, "rename", *(f"module.m.{name}" for name in NAMES[1:]))[
            "tests/m.tftest.hcl"
        ]
        == test % "app"
    )


def test_an_earlier_playbook_that_reads_the_name_is_pointed_out(sk):
    sk.write("main.tf", 'variable "names" {}\n')
    sk.playbook("rekey: {address: a.b, list: var.names}", name="migrations/1.yaml")
    found = sk.json("refactor", "rename", "var.names", "var.users", "--no-verify", "--dry-run")[
        "diagnostics"
    ]
    assert [each.get("where") for each in found if each["severity"] == "warning"] == [
        "migrations/1.yaml"
    ]


def test_renaming_back_turns_the_block_around(sk):
    files = {"main.tf": WEB.replace("web", "app"), "moved.tf": MOVED}
    after = rewritten(sk, files, "rename", *reversed(NAMES[1:]))
    assert after == {
        "main.tf": WEB,
        "moved.tf": "moved {\n  from = aws_instance.app\n  to   = aws_instance.web\n}\n",
    }
