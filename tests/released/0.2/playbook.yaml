version: 1
name: Every step and key that release 0.2 added
vars: {env: dev}
steps:
  - set:
      address: random_id.single
      attributes: {id: "{{ attributes.hex }}"}
      json: {keepers: '{"env": "{{ vars.env }}"}'}
      fields: {schema_version: 0, create_before_destroy: true}
  - set: {address: "null_resource.team[2]", attributes: {triggers.name: quality}, sensitive: true}
  - unset: {address: random_id.single, attributes: keepers.env, fields: [create_before_destroy]}
  - unset: {address: null_resource.consumer, dependencies: [null_resource.team]}
  - taint: {address: null_resource.team, exclude: "null_resource.team[0]", where: key < 5}
  - untaint: {address: "null_resource.team[1]", optional: true}
  - retype: {from: module.logs.null_resource.sink, to: module.logs.acme_sink.this, schema_version: 0, provider: acme/acme}
  - rekey:
      address: module.logs.null_resource.bucket
      key_from: null_resource.team
      via: triggers.owner
      key: "{{ attributes.triggers.name }}/{{ own.id }}"
  - remove: {address: null_resource.team, deposed: all, optional: true}
  - remove: {address: "module.svc[1]"}
  - restore: {address: "module.svc[1].null_resource.app", from: original.tfstate, replace: true, other_lineage: true, where: vars.env == 'dev', optional: true}
  - move: {from: "module.svc[0]", to: root}
  - move: {from: output.log_sink, to: output.sink}
  - downgrade: {to: "1.5"}
