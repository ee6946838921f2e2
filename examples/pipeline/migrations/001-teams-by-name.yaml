version: 1
name: Key the teams by name
steps:
  - rekey:
      address: module.app.terraform_data.team
      key: "{{ attributes.input.value }}"
      optional: true # Not every state has this module.
