# One folder, and a wave for each environment. ${NAME} comes from the job's environment.
version: 1
waves:
  - name: dev
    states:
      - location: .
        tf_args: [-var-file=dev.tfvars]
        env:
          TF_HTTP_ADDRESS: ${STATES}/dev
          TF_HTTP_LOCK_ADDRESS: ${STATES}/dev/lock
          TF_HTTP_UNLOCK_ADDRESS: ${STATES}/dev/lock
  - name: prod
    states:
      - location: .
        tf_args: [-var-file=prod.tfvars]
        env:
          TF_HTTP_ADDRESS: ${STATES}/prod
          TF_HTTP_LOCK_ADDRESS: ${STATES}/prod/lock
          TF_HTTP_UNLOCK_ADDRESS: ${STATES}/prod/lock
