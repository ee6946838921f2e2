version: 1
waves:
  - name: first
    states:
      - {location: app.tfstate, dir: code}
  - name: second
    states:
      - {location: more, recursive: true, vars: {env: prd}}
