import pytest

from lab.projects import code, refusal, rewritten

TWO = 'resource "a_b" "one" {\n  %s\n}\nresource "a_b" "two" {\n  %s\n}\n'


def test_variables_outputs_and_locals(sk):
    text = """
    variable "size" {
      description = "In GB."
      type        = number
      default     = 5
    }

    locals {
      name = "db-${local.env}" # Its name.
      env  = "prod"
    }

    resource "aws_subnet" "private" {
      for_each = toset([local.env])
    }

    # The database.
    resource "aws_db_instance" "main" {
      name   = local.name
      size   = var.size
      subnet = aws_subnet.private["prod"].id
      script = file("${path.module}/init.sql")
    }

    output "address" {
      value = aws_db_instance.main.address
    }
    """
    assert rewritten(sk, {"main.tf": text}, "extract", "aws_db_*.main", "--module", "db") == {
        "main.tf": code("""
        variable "size" {
          description = "In GB."
          type        = number
          default     = 5
        }

        locals {
          env = "prod"
        }

        resource "aws_subnet" "private" {
          for_each = toset([local.env])
        }

        module "db" {
          source = "./modules/db"

          env                = local.env
          size               = var.size
          private_subnet_ids = { for key, instance in aws_subnet.private : key => instance.id }
        }

        output "address" {
          value = module.db.db_instance_address
        }
        """),
        "modules/db/main.tf": code("""
        locals {
          name = "db-${var.env}" # Its name.
        }

        # The database.
        resource "aws_db_instance" "main" {
          name   = local.name
          size   = var.size
          subnet = var.private_subnet_ids["prod"]
          script = file("${path.root}/init.sql")
        }
        """),
        "modules/db/variables.tf": code("""
        variable "env" {
          type = string
        }

        variable "size" {
          description = "In GB."
          type        = number
        }

        variable "private_subnet_ids" {
          type = map(string)
        }
        """),
        "modules/db/outputs.tf": 'output "db_instance_address" {\n  value = aws_db_instance.main.address\n}\n',
        "moved.tf": "moved {\n  from = aws_db_instance.main\n  to   = module.db.aws_db_instance.main\n}\n",
    }


def test_inside_a_module_its_path_and_its_imports_follow(sk):
    imports = 'import {\n  to = module.m.%sa_b.one\n  id = "i"\n}\n'
    files = {
        "main.tf": 'module "m" {\n  source = "./m"\n}\n' + imports % "",
        "m/main.tf": TWO % ("x = path.module", "") + 'module "n" {\n  source = "../n"\n}\n',
        "n/main.tf": "",
    }
    after = rewritten(
        sk,
        files,
        "extract",
        "module.m.a_b.one",
        "module.m.module.n",
        "--module",
        "x",
        "--to",
        'lib/a "${b}"',
    )
    assert after["main.tf"].endswith(imports % "module.x.")
    assert 'source = "../lib/a \\"$${b}\\""\n\n  caller_path = path.module\n' in after["m/main.tf"]
    assert (
        after['lib/a "${b}"/main.tf']
        == 'resource "a_b" "one" {\n  x = var.caller_path\n}\n\nmodule "n" {\n  source = "../../n"\n}\n'
    )


def test_depends_on_names_the_call_or_moves_to_it(sk):
    text = (
        TWO % ("", "depends_on = [a_b.one]")
        + 'resource "a_b" "three" {\n  depends_on = [a_b.one, a_b.two]\n}\n'
    )
    after = rewritten(sk, {"main.tf": text}, "extract", "a_b.two", "--module", "m")
    assert after["modules/m/main.tf"] == 'resource "a_b" "two" {\n}\n'
    assert (
        "\n\n  depends_on = [a_b.one]\n}" in after["main.tf"]
        and "[a_b.one, module.m]" in after["main.tf"]
    )


def test_crlf_is_kept_and_a_file_that_is_left_empty_goes(sk):
    one, two = (
        f'resource "a_b" "{name}" {{\r\n  x = <<E\r\na\r\nE\r\n}}\r\n' for name in ("one", "two")
    )
    after = rewritten(
        sk, {"a.tf": one.encode(), "b.tf": two.encode()}, "extract", "a_b.*", "--module", "m"
    )
    assert (after["modules/m/main.tf"], after["b.tf"]) == (f"{one}\r\n{two}", None)
    assert after["a.tf"] == 'module "m" {\r\n  source = "./modules/m"\r\n}\r\n'


@pytest.mark.parametrize(
    ("files", "where"),
    [
        ({"main.tf": TWO % ("", "lifecycle { replace_triggered_by = [a_b.one] }")}, "main.tf:5"),
        ({"main.tf": TWO % ("x = a_b.two.id", "depends_on = [a_b.one]")}, "main.tf:5"),
        ({"main.tf": TWO % ("provider = a.by_region[each.key]", "")}, "main.tf:2"),
        ({"main.tf": TWO % ("", ""), "override.tf": 'resource "a_b" "one" {}'}, "override.tf:1"),
        ({"main.tofu": TWO % ("", ""), "other.tf": ""}, "main.tofu:1"),
        ({"main.tf": TWO % ("", ""), "modules/m/main.tf": ""}, "modules/m"),
    ],
)
def test_what_a_module_cannot_hold_is_refused(sk, files, where):
    found = refusal(sk, files, "extract", "a_b.one", "--module", "m")
    assert (found["code"], found["where"]) == ("cannot-rewrite", where)


def test_the_name_of_the_call_must_be_a_name(sk):
    assert (
        "--module"
        in refusal(sk, {"main.tf": TWO % ("", "")}, "extract", "a_b.one", "--module", 'a" {}')[
            "message"
        ]
    )


@pytest.mark.parametrize(
    ("use", "kind"), [("local.sizes", "map(string)"), ("lookup(local.sizes, var.a, 0)", "any")]
)
def test_no_type_is_given_that_could_convert_a_value(sk, use, kind):
    text = 'locals { sizes = { dev = "small" } }\n' + TWO % (f"x = {use}", "x = local.sizes")
    variables = rewritten(sk, {"main.tf": text}, "extract", "a_b.one", "--module", "m")[
        "modules/m/variables.tf"
    ]
    assert variables.startswith(f'variable "sizes" {{\n  type = {kind}\n}}')
