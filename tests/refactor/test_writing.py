"""What all refactorings share: the question, the patch, the write, the undo and other callers."""

import os
import stat
from pathlib import Path

import pytest

from lab.projects import files_in, refusal, rewritten
from statekit import Client

WEB = 'resource "a_b" "web" {}\n'
RENAME = ("refactor", "rename", "a_b.web", "a_b.app", "--no-verify")
CALL = 'module "m" {\n  source = "../modules/m"\n}\n'


def test_a_dry_run_and_a_missing_answer_write_nothing(sk):
    sk.write("main.tf", WEB)
    shown = sk(*RENAME, "--dry-run").stdout
    assert '+resource "a_b" "app" {}' in shown and "Verdict: not verified." in shown
    assert "--yes" in sk.refuses(*RENAME)
    assert files_in(sk.folder) == {"main.tf": WEB.encode()}


@pytest.mark.parametrize("is_a_repository", [True, False])
def test_the_patch_and_the_undo_work_with_git(sk, is_a_repository):
    if is_a_repository:
        sk.run("git", "init", "-q")
    sk.write(
        'my app/é "x".tf',
        b'resource "a_b" "web" {\r\n  x = [filemd5("a.zip"), file("run.sh"), file("empty.txt")]\r\n}\r\nlocals { a = 1 }',
    )
    sk.write("my app/a.zip", bytes(range(256)) * 3)
    sk.write("my app/empty.txt", "")
    sk.write("my app/run.sh", "true\n").chmod(0o755)
    before, folder = files_in(sk.folder), sk.folder / "my app"
    command = ("refactor", "split", "a_b.web", "--into", "../new", "--no-verify")
    with (patch := sk.folder.with_name("patch")).open("wb") as file:
        sk(*command, "--format", "patch", cwd=folder, stdout=file)
    assert files_in(sk.folder) == before
    (undo,) = sk.json(*command, "--yes", cwd=folder)["undo"]
    after, saved = files_in(sk.folder), Path(undo.split()[-1])
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600 and sk.folder not in saved.parents
    sk.run("sh", "-c", undo, cwd=folder)
    assert files_in(sk.folder) == before != after
    sk.run("git", "apply", patch)
    assert files_in(sk.folder) == after and os.access(sk.folder / "new/run.sh", os.X_OK)


def test_the_reverse_patch_is_never_kept_in_the_repository(sk):
    sk.run("git", "init", "-q")
    sk.write("main.tf", WEB)
    (undo,) = sk.json(*RENAME, "--yes", env={"XDG_DATA_HOME": sk.folder / "data"})["undo"]
    assert sk.folder not in Path(undo.split()[-1]).parents


@pytest.mark.parametrize("name", ["main.tf", "other.tf", "new.tf", "moved.tf"])
def test_a_file_that_changes_meanwhile_stops_the_write(sk, name):
    sk.write("main.tf", WEB)
    sk.write("other.tf", "")
    with sk.at_prompt(*RENAME, code=1) as process:
        sk.write(name, WEB * (name == "main.tf") + "locals { a = a_b.web.id }\n")
        before = files_in(sk.folder)
    assert "file-changed" in process.text and files_in(sk.folder) == before


def test_a_write_that_fails_puts_back_the_files_before_it(sk):
    sk.write("main.tf", WEB).chmod(0o640)
    with sk.at_prompt(*RENAME, "--playbook", "z/moves.yaml", code=1) as process:
        sk.write("z", "a file where the folder should be")
    assert "none was changed" in process.text and (sk.folder / "main.tf").read_text() == WEB
    assert stat.S_IMODE((sk.folder / "main.tf").stat().st_mode) == 0o640


def test_the_diff_shows_no_secret_that_lies_near_an_edit(sk):
    sk.write(
        "main.tf",
        'variable "a" {}\nvariable "pin" {\n  default = "s3cr3t-1"\n  sensitive = true\n}\nlocals {\n  password = <<E\ns3cr3t-2\nE\n  b = var.a\n}\n',
    )
    sk.write("terraform.tfvars", 'pin = ["s3cr3t-3"]\na = "plain"\ndb_password = "s3cr3t-4"\n')
    for form in ("text", "json", "markdown"):
        shown = sk(
            "refactor", "rename", "var.a", "var.z", "--no-verify", "--dry-run", "--format", form
        ).text
        assert "plain" in shown and "s3cr3t" not in shown
    assert (
        "s3cr3t"
        not in sk("refactor", "rename", "var.pin", "var.z", "--no-verify", "--dry-run").text
    )


def test_nor_one_with_a_rarer_name(sk):
    sk.write("main.tf", 'variable "a" {}\nlocals {\n  db_pwd = <<E\ns3cr3t\nE\n  b = var.a\n}\n')
    shown = sk("refactor", "rename", "var.a", "var.z", "--no-verify", "--dry-run").text
    assert "db_pwd" in shown and "s3cr3t" not in shown


def test_a_caller_whose_import_names_the_block_is_not_covered(sk):
    sk.run("git", "init", "-q")
    files = {
        "dev/main.tf": CALL,
        "prod/main.tf": CALL + "import {\n  to = module.m.a_b.web\n}\n",
        "modules/m/main.tf": WEB,
    }
    assert (
        refusal(sk, files, "rename", "module.m.a_b.web", "module.m.a_b.app", "--state", "dev")[
            "code"
        ]
        == "other-callers"
    )


def test_other_callers_are_covered_named_or_left_out(sk):
    sk.run("git", "init", "-q")
    commented = "".join(f"# {line}\n" for line in CALL.splitlines())
    files = {
        "dev/main.tf": CALL,
        "prod/main.tf": CALL,
        "old/main.tf": commented,
        "modules/m/main.tf": WEB + 'variable "a" {}\n',
    }
    resource, variable = (
        ("module.m.a_b.web", "module.m.a_b.app"),
        ("module.m.var.a", "module.m.var.b"),
    )
    for arguments in (variable, (*resource, "--playbook", "a.yaml")):
        found = refusal(sk, files, "rename", *arguments, "--state", "dev")
        assert found["code"] == "other-callers" and found["message"].endswith(": prod")
        for more in (["--exclude", "prod"], ["--state", "prod"]):
            sk(
                "refactor",
                "rename",
                *arguments,
                "--state",
                "dev",
                *more,
                "--no-verify",
                "--dry-run",
            )
    assert "modules/m/moved.tf" in rewritten(sk, files, "rename", *resource, "--state", "dev")


def test_a_caller_that_is_too_old_for_blocks_is_not_covered_by_them(sk):
    sk.run("git", "init", "-q")
    files = {
        "dev/main.tf": CALL,
        "prod/main.tf": CALL + 'terraform { required_version = "0.14.11" }',
        "modules/m/main.tf": WEB,
    }
    assert (
        refusal(sk, files, "rename", "module.m.a_b.web", "module.m.a_b.app", "--state", "dev")[
            "code"
        ]
        == "other-callers"
    )


@pytest.mark.parametrize("folder", ["dev", "prod"])
def test_a_file_that_a_link_shares_is_not_edited(sk, folder):
    sk.run("git", "init", "-q")
    sk.write("dev/main.tf", WEB)
    sk.write("prod/other.tf", "").with_name("main.tf").symlink_to("../dev/main.tf")
    assert refusal(sk, {}, *RENAME[1:4], "--state", folder)["where"] == "prod/main.tf"


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (WEB.encode("utf-16"), "UTF-8"),
        (WEB.encode() + b"# \xe9\n", "UTF-8"),
        (WEB.encode() + b"locals {\n", "does not parse"),
    ],
)
def test_a_file_that_terraform_would_not_read_is_named(sk, data, words):
    found = refusal(sk, {"main.tf": data}, *RENAME[1:4])
    assert words in found["message"] and found["where"].startswith("main.tf:")


def test_a_program_gets_the_same_result(sk):
    sk.write("main.tf", WEB)
    assert (
        "+moved {"
        in Client()
        .refactor_rename("a_b.web", "a_b.app", verify=False, format="patch")
        .details["patch"]
    )
    result = Client().refactor_rename("a_b.web", "a_b.app", verify=False)
    assert [(each["path"], each["written"]) for each in result.details["files"]] == [
        ("main.tf", True),
        ("moved.tf", True),
    ]


def test_the_undo_keeps_a_private_file_private(sk):
    (file := sk.write("main.tf", WEB)).chmod(0o600)
    sk.run("sh", "-c", *sk.json(*RENAME, "--yes")["undo"])
    assert (file.read_text(), stat.S_IMODE(file.stat().st_mode)) == (WEB, 0o600)
