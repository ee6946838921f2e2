# Stands in for your own resources. This one used `count` until migration 001.
variable "teams" {
  type = set(string)
}

resource "terraform_data" "team" {
  for_each = var.teams
  input    = each.key
}
