"""Terraform roots on S3 that read each other, and a monolith to split into them."""

from lab import programs
from lab.layouts import Layout, to_hcl
from lab.terraform import Terraform

NETWORK = """
resource "random_id" "vpc" { byte_length = 8 }
resource "random_id" "subnet" {
  count       = 6
  byte_length = 4
  keepers     = { vpc = random_id.vpc.hex }
}
resource "null_resource" "route" {
  count    = 12
  triggers = { subnet = random_id.subnet[count.index % 6].hex, hop = count.index }
}
output "subnets" { value = random_id.subnet[*].hex }
"""
DATA = """
resource "random_password" "db" { length = 24 }
resource "random_password" "cache" { length = 24 }
resource "null_resource" "replica" {
  for_each = toset(SUBNETS)
  triggers = { subnet = each.key, password = random_password.db.result }
}
resource "random_pet" "table" { count = 12 }
resource "null_resource" "db" { triggers = { subnet = SUBNETS[0] } }
output "db_password" {
  value     = random_password.db.result
  sensitive = true
}
output "db" { value = null_resource.db.id }
"""
APP = """
resource "null_resource" "server" {
  count    = 14
  triggers = { db = DB, subnet = SUBNETS[count.index % 6], number = count.index }
}
resource "null_resource" "balancer" {
  for_each = toset(SUBNETS)
  triggers = { subnet = each.key }
}
output "url" { value = "https://${null_resource.server[0].id}" }
"""


def filled(text, **values):
    for name, value in values.items():
        text = text.replace(name, value)
    return text


class Roots:
    """Each root is a folder, with the state NAME.tfstate in the bucket."""

    def __init__(self, sk, bucket, version="1.15"):
        self.sk, self.bucket, self.version = sk, bucket, version
        self.layout, self.all = Layout(sk, bucket), {}
        sk.env["STATEKIT_BINARY"] = programs.binary(version)

    def root(self, name, text, **files):
        tf = self.all[name] = Terraform(self.sk, self.version, name).write(text)
        for path, content in files.items():
            tf.write(content, f"{path}/main.tf")
        return tf.write(self.layout.block(f"{name}.tfstate"), "backend.tf").init()

    def reads(self, name, key=None, more=""):
        """`key` is an expression for the key, which is otherwise written out."""
        config = to_hcl(self.layout.settings("KEY")).replace('"KEY"', key or f'"{name}.tfstate"')
        return f'data "terraform_remote_state" "{name}" {{\n{more}\nbackend = "s3"\nconfig = {config}\n}}\n'

    def contents(self):
        keys = (key for key in self.bucket.keys("") if key.endswith((".tfstate", ".tflock")))
        return {key: self.bucket.place(key).get() for key in keys}

    def plans(self):
        return {name: tf.plan() for name, tf in self.all.items()}
