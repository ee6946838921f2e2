terraform {
  # The pipeline gives the address through TF_HTTP_ADDRESS, so each environment has its own state.
  backend "http" {}
}

variable "teams" {
  type = list(string)
}

resource "terraform_data" "team" {
  for_each = toset(var.teams)
  input    = each.key
}
