"""A bucket, or a folder, full of states that can be told apart, and the files that lead to one."""

import json

from lab import programs
from lab.states import instance, resource, state

BUILT_IN = 'provider["terraform.io/builtin/terraform"]'
KEYS = ("right", "wrong", "env:/blue/right", "env:/green/right", "spaces/blue/right")
INCLUDE = 'include "root" {\n path = find_in_parent_folders("root.hcl")\n}\n'
CODE = 'resource "terraform_data" "a" {}\n'


def marked_state(mark):
    found = instance(None, {"id": mark, "input": None, "output": None, "triggers_replace": None})
    only = resource("terraform_data.a", found, provider=BUILT_IN)
    return state(only, lineage=mark, serial=len(mark), terraform_version="1.5.7")


def to_hcl(value):
    if isinstance(value, dict):
        return "{\n" + "".join(f"{k} = {to_hcl(v)}\n" for k, v in value.items()) + "}"
    return json.dumps(value)


class Layout:
    """Each state's lineage is its key. `folder` is where the commands are run."""

    def __init__(self, sk, bucket):
        self.sk, self.bucket, self.folder = sk, bucket, "app"
        self.binary = programs.binary("1.15")
        for key in KEYS:
            bucket.place(key).put(marked_state(key))
        tools = sk.folder.with_name("bin")
        tools.mkdir()
        for name, version in {"terraform": "1.15", "terragrunt": "terragrunt"}.items():
            (tools / name).symlink_to(programs.binary(version))
        sk.env |= {"PATH": f"{tools}:{sk.env['PATH']}", "TG_NON_INTERACTIVE": "true"}

    def settings(self, key="right", **more):
        skipped = ("credentials_validation", "requesting_account_id", "metadata_api_check")
        return {
            "bucket": self.bucket.name,
            **({"key": key} if key else {}),
            "region": "us-east-1",
            "use_lockfile": True,
            "use_path_style": True,
            "endpoints": dict.fromkeys(("s3", "dynamodb", "sts"), self.bucket.url),
            **{f"skip_{name}": True for name in skipped},
            **more,
        }

    def block(self, key="right", **more):
        return f'terraform {{\nbackend "s3" {to_hcl(self.settings(key, **more))}\n}}\n'

    def remote_state(self, key="right", generate=True, **more):
        generated = 'generate = { path = "backend.tf", if_exists = "overwrite" }\n' * generate
        config = to_hcl(self.settings(key, **more))
        return f'remote_state {{\nbackend = "s3"\n{generated}config = {config}\n}}\n'

    def generate(self, name, key, more='if_exists = "overwrite"'):
        contents = json.dumps(self.block(key))
        return f'generate "{name}" {{\npath = "{name}.tf"\n{more}\ncontents = {contents}\n}}\n'

    def write(self, name, text):
        self.sk.write(f"{self.folder}/{name}", text)
        return self

    def unit(self, text, name="terragrunt.hcl"):
        self.binary = programs.binary("terragrunt")
        return self.write(name, text).write("main.tf", CODE)

    def use_tofu(self):
        self.binary = programs.binary("tofu")
        return self

    def export(self, **variables):
        self.sk.env |= variables
        return self

    def run(self, *arguments, **options):
        through = ("run", "--") if self.binary.name == "terragrunt" else ()
        return self.sk.run(
            self.binary, *through, *arguments, cwd=self.sk.folder / self.folder, **options
        )

    def init(self, *arguments):
        self.run("init", *arguments)
        return self

    def select(self, workspace):
        self.run("workspace", "select", workspace)
        return self


def extra_arguments(name, commands, body):
    return f'extra_arguments "{name}" {{\ncommands = {json.dumps(commands)}\n{body}\n}}\n'
