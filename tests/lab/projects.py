"""A repository of Terraform code, and a user who refactors it and runs what statekit prints."""

import json
import textwrap

from lab import programs
from lab.layouts import INCLUDE, Layout

PROGRAMS = {"terraform": "1.15", "tofu": "tofu", "terragrunt": "terragrunt"}
LOCAL_STATE = """
remote_state {
  backend  = "local"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config   = { path = "${get_terragrunt_dir()}/own.tfstate" }
}
"""


def code(text):
    return textwrap.dedent(text).lstrip("\n")


def files_in(folder):
    """The user's own, with their bytes."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    own = (p for p in paths if not any(part.startswith((".git", ".terra")) for part in p.parts))
    return {str(path): (folder / path).read_bytes() for path in own}


def rewritten(sk, files, *arguments):
    """The text of each file that a refactoring changes, with no plan. None for a deleted one."""
    for name, text in files.items():
        sk.write(name, code(text) if isinstance(text, str) else text)
    before = files_in(sk.folder)
    sk("refactor", *arguments, "--no-verify", "--yes")
    after = files_in(sk.folder)
    changed = (name for name in {*before, *after} if before.get(name) != after.get(name))
    return {name: after[name].decode() if name in after else None for name in changed}


def refusal(sk, files, *arguments, verify=False, **options):
    """The first error. No file may have changed."""
    for name, text in files.items():
        sk.write(name, code(text) if isinstance(text, str) else text)
    before = files_in(sk.folder)
    flags = ["--yes", *["--no-verify"] * (not verify)]
    found = sk.json("refactor", *arguments, *flags, code=1, **options)["diagnostics"]
    assert files_in(sk.folder) == before
    return found[0]


class Project:
    """With a bucket the states are on S3, and otherwise local."""

    def __init__(self, sk, program="terraform", bucket=None, providers="new"):
        self.sk, self.program = sk, program
        self.layout = Layout(sk, bucket) if bucket else None
        tools = sk.folder.with_name("tools")
        tools.mkdir()
        for name in {program, "terraform"}:
            (tools / name).symlink_to(programs.binary(PROGRAMS[name]))
        mirror = f'filesystem_mirror {{ path = "{programs.plugin_dir(providers)}" }}'
        settings = f"disable_checkpoint = true\nprovider_installation {{\n{mirror}\n}}\n"
        sk.write(sk.env["TF_CLI_CONFIG_FILE"], settings)
        sk.env |= {"PATH": f"{tools}:{sk.env['PATH']}", "TG_NON_INTERACTIVE": "true"}
        sk.env["STATEKIT_BINARY"] = "tofu" if program == "tofu" else None
        sk.run("git", "init", "-q")
        if program == "terragrunt":
            key = "${path_relative_to_include()}/terraform.tfstate"
            sk.write("root.hcl", self.layout.remote_state(key) if bucket else LOCAL_STATE)

    def write(self, files):
        for name, text in files.items():
            self.sk.write(name, code(text) if isinstance(text, str) else text)
        return self

    def root(self, folder, text=None, unit=""):
        if text is not None:
            self.write({f"{folder}/main.tf": text})
        if self.program == "terragrunt":
            self.sk.write(f"{folder}/terragrunt.hcl", INCLUDE + code(unit))
        elif self.layout:
            self.sk.write(f"{folder}/backend.tf", self.layout.block(f"{folder}/terraform.tfstate"))
        return self

    def run(self, folder, *arguments, **options):
        through = ("run", "--") if self.program == "terragrunt" else ()
        cwd = self.sk.folder / folder
        return self.sk.run(self.program, *through, *arguments, cwd=cwd, **options)

    def apply(self, folder, *arguments, workspace=None):
        self.run(folder, "init")
        if workspace:
            self.run(folder, "workspace", "new", workspace)
        self.run(folder, "apply", "-auto-approve", *arguments)
        return self

    def refactor(self, folder, *arguments, **options):
        """It also runs the commands that come next, but for a plan."""
        cwd = self.sk.folder / folder
        result = self.sk.json("refactor", *arguments, "--yes", cwd=cwd, **options)
        self.go_on(folder, result)
        return result

    def go_on(self, folder, result):
        for command in (each for each in result["next"] if not each.endswith(("plan", "plan)"))):
            approved = command + " --yes" * command.startswith("statekit")
            self.sk.run("sh", "-c", approved, cwd=self.sk.folder / folder)

    def changes(self, folder, *arguments, workspace=None):
        """All that the user's own plan shows, but for moves."""
        file, env = self.sk.folder.with_name("plan"), {"TF_WORKSPACE": workspace}
        self.run(folder, "plan", f"-out={file}", *arguments, env=env)
        plan = json.loads(self.run(folder, "show", "-json", file, env=env).stdout)
        found = {each["address"]: each["change"] for each in plan.get("resource_changes", ())}
        found |= plan.get("output_changes", {})
        return {
            name: each["actions"] for name, each in found.items() if each["actions"] != ["no-op"]
        }

    def is_formatted(self, *paths):
        command = ("terraform", "fmt", "-check", "-diff", "-recursive", *paths)
        done = self.sk.run(*command, code=None)
        print(done.text)
        return done.returncode == 0
