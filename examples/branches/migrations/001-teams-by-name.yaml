version: 1
name: Key the teams by their names
steps:
  - rekey:
      address: terraform_data.team
      list: var.teams
