# Name every provider by OpenTofu's registry. A provider whose host the configuration spells
# out, or that comes from a private registry, keeps its host.
#
#   statekit apply terraform-to-opentofu --binary tofu
version: 1
name: Move a state from Terraform to OpenTofu
steps:
  - upgrade:
      to: tofu
