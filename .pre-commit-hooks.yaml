- id: statekit-validate
  name: statekit validate
  description: Checks playbooks and fleet files. It reads no state.
  language: python
  entry: statekit validate --
  files: (^|/)((migrations|fleets)/[^/]+|fleet)\.ya?ml$
