"""Real refactorings with their right playbooks, and the small mistakes that people make in those."""

import itertools
import json
import re
import shutil
from typing import NamedTuple

from lab import programs
from lab.terraform import Terraform


class Refactoring(NamedTuple):
    before: dict[str, str]
    after: dict[str, str]
    steps: list[dict]


def _rekey(address, *keys):
    return {"rekey": {"address": address, "keys": list(keys)}}


def _move(source, target):
    return {"move": {"from": source, "to": target}}


def _keyed(text):
    text = text.replace("count = length(local.names)", "for_each = toset(local.names)")
    return (
        text.replace("local.names[count.index]", "each.key")
        .replace("count.index", "each.key")
        .replace("[i]", "[n]")
    )


_TEAMS = """
locals { names = ["web", "api", "jobs"] }
resource "terraform_data" "user" {
  count = length(local.names)
  input = local.names[count.index]
}
resource "random_password" "login" {
  count = length(local.names)
  length = 20
}
resource "null_resource" "profile" {
  count = length(local.names)
  triggers = { user = terraform_data.user[count.index].id, password = random_password.login[count.index].result }
}
resource "random_password" "token" {
  count = length(local.names)
  length = 20
}
output "tokens" {
  value     = { for i, n in local.names : n => random_password.token[i].result }
  sensitive = true
}
"""
_SERVICE = """
variable "name" {}
resource "random_password" "db" { length = 16 }
resource "random_id" "suffix" { byte_length = 4 }
resource "terraform_data" "db" {
  input = { name = "${var.name}-${random_id.suffix.hex}", password = random_password.db.result }
}
"""
_SERVICES = """
locals { names = ["shop", "blog"] }
module "service" {
  source = "./service"
  count = length(local.names)
  name = local.names[count.index]
}
module "OLD" {
  source = "./service"
  name   = "admin"
}
"""
_FLAT = """
resource "random_password" "%(password)s" { length = 16 }
resource "null_resource" "%(db)s" {
  triggers = { engine = "postgres", password = random_password.%(password)s.result }
}
resource "random_pet" "%(pet)s" { prefix = "queue" }
resource "terraform_data" "%(worker)s" {
  count = 2
  input = "${random_pet.%(pet)s.id}-${count.index}"
}
"""
_OLD_NAMES = {"password": "admin", "db": "db", "pet": "name", "worker": "worker"}
_NEW_NAMES = {"password": "master", "db": "database", "pet": "queue", "worker": "consumer"}

ESTATES = {
    "counted siblings": Refactoring(
        {"main.tf": _TEAMS},
        {"main.tf": _keyed(_TEAMS)},
        [
            _rekey(address, "web", "api", "jobs")
            for address in (
                "terraform_data.user",
                "random_password.login",
                "null_resource.profile",
                "random_password.token",
            )
        ],
    ),
    "modules": Refactoring(
        {"main.tf": _SERVICES.replace("OLD", "admin"), "service/main.tf": _SERVICE},
        {"main.tf": _keyed(_SERVICES).replace("OLD", "backoffice")},
        [_rekey("module.service", "shop", "blog"), _move("module.admin", "module.backoffice")],
    ),
    "an extraction": Refactoring(
        {"main.tf": _FLAT % _OLD_NAMES},
        {"main.tf": 'module "core" { source = "./core" }\n', "core/main.tf": _FLAT % _NEW_NAMES},
        [
            _move(f"{kind}.{_OLD_NAMES[role]}", f"module.core.{kind}.{_NEW_NAMES[role]}")
            for role, kind in zip(
                _OLD_NAMES,
                ("random_password", "null_resource", "random_pet", "terraform_data"),
                strict=True,
            )
        ],
    ),
}


def _with_a_typo(text, chooser):
    """In its last name, so that it still parses and keeps its type."""
    start, name = re.fullmatch(r"(.*\.|)(\w+)", text).groups()
    at = chooser.randrange(len(name))
    return start + chooser.choice([name[:at] + name[at + 1 :], name[:at] + name[at] + name[at:]])


def mistakes_in(steps, chooser):
    """Every playbook with one mistake, by its kind."""
    found = {"source": [], "target": [], "swap": [], "left out": []}
    for number, step in enumerate(steps):
        ((kind, fields),) = step.items()
        changes = [("source", {"address" if kind == "rekey" else "from": None})]
        keys = fields.get("keys", [])
        changes += [("target", {"to": None})] if kind == "move" else []
        for at, key in enumerate(keys):
            changes.append(
                ("target", {"keys": [*keys[:at], _with_a_typo(key, chooser), *keys[at + 1 :]]})
            )
        for a, b in itertools.combinations(keys, 2):
            changes.append(("swap", {"keys": [{a: b, b: a}.get(key, key) for key in keys]}))
        for name, change in changes:
            filled = {k: v or _with_a_typo(fields[k], chooser) for k, v in change.items()}
            found[name].append([*steps[:number], {kind: fields | filled}, *steps[number + 1 :]])
        found["left out"].append(steps[:number] + steps[number + 1 :])
    return found


class Trial:
    def __init__(self, sk, refactoring):
        self.sk, self.steps, self.tf = sk, refactoring.steps, Terraform(sk, "1.15")
        sk.env["PATH"] = f"{programs.binary('1.15').parent}:{sk.env['PATH']}"
        self._write(refactoring.before).apply()
        self._write(refactoring.after)
        self.state = sk.folder / "terraform.tfstate"
        self.original = self.state.read_bytes()

    def _write(self, files):
        for name, text in files.items():
            self.tf.write(text, name)
        return self.tf.init()

    def outcome(self, steps):
        """refused, no harm or harm. The code only refactors, so any change in a plan is harm."""
        self.state.write_bytes(self.original)
        shutil.rmtree(self.sk.store, ignore_errors=True)
        playbook = self.sk.write("playbook.yaml", json.dumps({"version": 1, "steps": steps}))
        done = self.sk("apply", playbook, "--yes", code=None)
        if done.returncode:
            assert done.returncode == 1 and self.state.read_bytes() == self.original, done.text
            return "refused"
        return "harm" if self.tf.plan() else "no harm"
