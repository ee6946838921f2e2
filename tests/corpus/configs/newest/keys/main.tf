variable "name" {
  type = string
}

ephemeral "random_password" "key" {
  length = 16
}

resource "aws_ssm_parameter" "key" {
  name             = "/shop/keys/${var.name}"
  type             = "SecureString"
  value_wo         = ephemeral.random_password.key.result
  value_wo_version = 1
}
