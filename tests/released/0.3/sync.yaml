version: 1
steps:
  - rekey: {address: null_resource.team, list: var.names}
  - set: {address: null_resource.consumer, from_code: [triggers.name]}
  - import: {from: t.a, for_each: rules, to: 't.b["{{ each.key }}"]', id: "{{ each.value }}"}
  - sync_outputs: {keep_values: true, except: [path]}
