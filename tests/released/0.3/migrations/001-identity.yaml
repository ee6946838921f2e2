version: 1
steps:
  - set: {address: random_id.single, fields: {identity_schema_version: 1}}
  - unset: {address: random_id.single, fields: [identity_schema_version]}
  - move: {from: random_id.single, to: random_id.main}
