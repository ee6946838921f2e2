version: 1
waves:
  - name: first
    states:
      - {location: app.tfstate, dir: code, env: {TF_VAR_home: "${HOME}"}, tf_args: [-var=a=1]}
  - name: second
    states:
      - {location: more, recursive: true}
