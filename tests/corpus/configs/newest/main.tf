variable "users" {
  type    = number
  default = 2

  validation {
    condition     = var.users > 0
    error_message = "There must be a user."
  }
}

ephemeral "random_password" "db" {
  length = 16
}

resource "aws_ssm_parameter" "db" {
  name             = "/shop/db"
  type             = "SecureString"
  value_wo         = ephemeral.random_password.db.result
  value_wo_version = 1
}

resource "aws_iam_user" "member" {
  count = var.users
  name  = "member-${count.index}"

  lifecycle {
    postcondition {
      condition     = self.path == "/"
      error_message = "Users stand at the top."
    }
  }
}

module "keys" {
  source   = "./keys"
  for_each = toset(["web", "api"])
  name     = each.key
}

import {
  to = random_id.adopted
  id = "p-9hUg"
}

resource "random_id" "adopted" {
  byte_length = 4
}

# A first apply, without this block, created terraform_data.retired.
removed {
  from = terraform_data.retired

  lifecycle {
    destroy = false
  }
}

check "parameter" {
  data "aws_caller_identity" "current" {}

  assert {
    condition     = data.aws_caller_identity.current.account_id == "000000000000"
    error_message = "This check fails on purpose."
  }
}
