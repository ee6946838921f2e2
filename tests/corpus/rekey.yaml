version: 1
steps:
  - rekey:
      address: null_resource.team
      key: "{{ attributes.triggers.name }}"
  - rekey:
      address: module.svc
      keys: [web, api]
  - move:
      from: random_id.single
      to: random_id.single["main"]
