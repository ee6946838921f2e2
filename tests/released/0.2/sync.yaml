version: 1
steps:
  - sync_outputs: {}
