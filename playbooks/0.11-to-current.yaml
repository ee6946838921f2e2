# From format 3 straight to today's Terraform: format 4, full provider addresses, and attributes
# typed from the schemas of the providers in the upgraded configuration.
#
#   statekit apply 0.11-to-current --dir . --binary terraform
#
# This is for code that has been upgraded already. `statekit refactor upgrade` does both.
version: 1
name: Upgrade a state from Terraform 0.11 to today's in one step
steps:
  - upgrade:
      to: 1.x
