version: 1
steps:
  - remove: {address: module.logs}
  - restore: {address: module.logs, from: original.tfstate}
  - move: {from: null_resource.consumer, to: 'null_resource.{{ vars.name }}'}
