# An attribute must leave the state, as when it holds a secret that has leaked.
#
#   statekit apply unset-attribute --var address=aws_db_instance.main --var attribute=password
#
# `attribute` may be a path, such as tags.Token. Take it out of the code first.
version: 1
name: Take one attribute out of an instance
steps:
  - unset:
      address: "{{ vars.address }}"
      attributes: ["{{ vars.attribute }}"]
