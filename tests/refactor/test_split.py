import stat

import pytest

from lab.projects import code, files_in, refusal
from statekit.refactor.split.backend import beside

TWO = 'resource "a_b" "one" {\n  %s\n}\nresource "a_b" "two" {\n  %s\n}\n'
S3 = 'terraform {\n  backend "s3" {\n    bucket     = "b"\n    key        = "prod/app.tfstate"\n    secret_key = "very-secret"\n  }\n}\n'


def split(sk, files, *arguments):
    """The files of the new root."""
    for name, text in files.items():
        sk.write(f"app/{name}", text)
    sk(
        "refactor",
        "split",
        "a_b.one",
        "--into",
        "../new",
        *arguments,
        "--no-verify",
        "-y",
        cwd=sk.folder / "app",
    )
    return {
        name: data.decode(errors="replace") for name, data in files_in(sk.folder / "new").items()
    }


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("prod/app/terraform.tfstate", "prod/new/terraform.tfstate"),
        ("prod/main.tfstate", "prod/new.tfstate"),
        ("new.tfstate", "new/new.tfstate"),
        ("states", "new"),
    ],
)
def test_the_new_key_lies_beside_the_old(old, new):
    assert beside(old, "app", "new") == new


def test_the_backend_has_no_credentials_and_what_is_given_stays_text(sk):
    files = split(
        sk,
        {"main.tf": TWO % ("x = a_b.two.id", ""), "backend.tf": S3},
        "--backend-config",
        'bucket=a"${b}',
    )
    assert (
        files["backend.tf"]
        == 'terraform {\n  backend "s3" {\n    bucket = "a\\"$${b}"\n    key    = "prod/new.tfstate"\n  }\n}\n'
    )
    assert files["remote_state.tf"] == code("""
    data "terraform_remote_state" "app" {
      backend = "s3"

      config = {
        bucket = "b"
        key    = "prod/app.tfstate"
      }
    }
    """)
    assert (
        sk.folder / "app/outputs.tf"
    ).read_text() == 'output "two_b_id" {\n  value = a_b.two.id\n}\n'


def test_variables_come_with_their_values_but_for_secret_ones(sk):
    variables = 'variable "size" {}\nvariable "other" {}\nvariable "api_token" {}\nvariable "pin" {\n  sensitive = true\n  default   = "hidden-1"\n}\n'
    sk.write(
        "app/env/prod.tfvars",
        'other = 1\n# pin = "hidden-2"\nsize = 2\npin = "hidden-3"\napi_token = "hidden-4"\n',
    ).chmod(0o600)
    files = {
        "main.tf": variables + TWO % ("x = [var.size, var.pin, var.api_token]", ""),
        "a.auto.tfvars.json": '{"size": 1.10, "pin": "hidden-5"}',
    }
    new = split(sk, files)
    assert (new["env/prod.tfvars"], new["a.auto.tfvars.json"]) == (
        "size = 2\n",
        '{\n  "size": 1.10\n}\n',
    )
    assert "hidden" not in "".join(new.values()) and "other" not in new["variables.tf"]
    assert stat.S_IMODE((sk.folder / "new/env/prod.tfvars").stat().st_mode) == 0o600


def test_what_both_need_is_copied_and_what_only_the_new_root_needs_moves(sk):
    shared = 'provider "a" {\n  region = local.region\n}\nlocals {\n  region = "x"\n}\ndata "a_b" "both" {}\n'
    own = 'data "a_b" "own" {}\nimport {\n  to = a_b.one\n  id = "i"\n}\n'
    reads = 'x = [data.a_b.both.id, data.a_b.own.id, file("${path.module}/both.txt"), filemd5("${path.module}/bin/own.zip")]'
    stays = 'x = [data.a_b.both.id, file("both.txt")]'
    new = split(
        sk,
        {"main.tf": shared + own + TWO % (reads, stays), "both.txt": "b", "bin/own.zip": b"\0\xff"},
    )
    assert set(new) == {"main.tf", "providers.tf", "both.txt", "bin/own.zip"}
    assert all(text in new["main.tf"] for text in ('"both"', '"own"', "region", "import"))
    assert (
        sk.folder / "app/main.tf"
    ).read_text() == shared + f'resource "a_b" "two" {{\n  {stays}\n}}\n'
    assert (sk.folder / "app/both.txt").exists() and not (sk.folder / "app/bin").exists()


def test_a_cut_that_makes_a_cycle_names_the_blocks_to_take_along(sk):
    text = (
        TWO % ("x = a_b.two.id", "x = a_b.base.id")
        + 'resource "a_b" "base" {}\noutput "o" { value = a_b.one.id }\n'
    )
    found = refusal(sk, {"main.tf": text}, "split", "a_b.one", "--into", "new")
    assert [line.rpartition(": ")[2] for line in found["hint"].splitlines()] == [
        "a_b.two a_b.base",
        "output.o",
    ]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"main.tf": 'resource "a_b" "one" {}'}, "no code would stay"),
        ({"new/main.tf": ""}, "code here already"),
        ({"backend.tf": 'terraform {\n  backend "http" {}\n}\n'}, "what lies beside"),
        ({"backend.tf": "terraform {\n  cloud {}\n}\n"}, "cloud backend"),
        ({"a.tftest.hcl": 'run "a" {\n  assert { condition = a_b.one.id }\n}\n'}, "this test"),
    ],
)
def test_what_cannot_be_split_is_refused(sk, files, words):
    assert (
        words
        in refusal(sk, {"main.tf": TWO % ("", ""), **files}, "split", "a_b.one", "--into", "new")[
            "message"
        ]
    )


def test_only_the_files_that_fit_a_path_come_along_and_shared_ones_stay(sk):
    reads = 'x = [file("${path.module}/env/${terraform.workspace}.json"), "docs/", filemd5("${path.module}/run.sh"), "bash bin/own.sh"]'
    files = dict.fromkeys(
        ["env/a.json", "env/a.txt", "env/a.tfvars.json", "docs/a.md", "run.sh", "bin/own.sh"], "{}"
    )
    new = split(sk, files | {"main.tf": TWO % (reads, 'command = "sh run.sh"')})
    assert set(new) == {"main.tf", "env/a.json", "run.sh", "bin/own.sh"}
    assert all((sk.folder / "app" / name).exists() for name in files)


def test_a_file_that_another_root_reads_stays(sk):
    sk.run("git", "init", "-q")
    sk.write("other/main.tf", 'locals { a = file("../app/a.txt") }')
    split(sk, {"main.tf": TWO % ('x = file("${path.module}/a.txt")', ""), "a.txt": "a"})
    assert (sk.folder / "app/a.txt").exists() and (sk.folder / "new/a.txt").exists()
