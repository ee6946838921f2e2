version: 1
name: The keys that release 0.3 added, as far as they need no Terraform
steps:
  - set:
      address: module.logs.null_resource.bucket
      key_from: null_resource.team
      via: triggers.owner
      attributes: {"triggers.*": "{{ attributes.triggers.name }}/{{ own.id }}"}
  - unset: {address: null_resource.team, attributes: ["triggers[*]"]}
  - upgrade: {to: 1.x, digit_prefix: _}
verify:
  allow:
    - {address: null_resource.team, action: update, attributes: ["triggers.*"]}
