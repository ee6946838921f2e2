# A GitLab CI component. Its image needs Python 3.11 and Terraform, and its `before_script` is
# the place for `terraform init`.
spec:
  inputs:
    job:
      description: plan, apply or backup.
      options: [plan, apply, backup]
    store:
      description: Where the snapshots and the history go. It must outlast the job.
    playbook:
      description: A playbook, or a folder of them.
      default: "migrations"
    state:
      description: A URL, a prefix, or a folder to search for states.
      default: ""
    fleet:
      description: A fleet file.
      default: ""
    wave:
      description: Only this wave of the fleet.
      default: ""
    source:
      description: Where pip finds statekit, such as git+https://HOST/GROUP/statekit.git@COMMIT.
    as:
      description: The name of the job. One that begins with a dot is for your own jobs to extend.
      default: statekit
---
"$[[ inputs.as ]]":
  variables:
    STATEKIT_JOB: $[[ inputs.job ]]
    STATEKIT_STORE: $[[ inputs.store ]]
    STATEKIT_PLAYBOOK: $[[ inputs.playbook ]]
    STATEKIT_STATE: $[[ inputs.state ]]
    STATEKIT_FLEET: $[[ inputs.fleet ]]
    STATEKIT_WAVE: $[[ inputs.wave ]]
    STATEKIT_SOURCE: $[[ inputs.source ]]
  script:
    - pip install --quiet -- "$STATEKIT_SOURCE"
    - |
      set -- ${STATEKIT_STATE:+--recursive "--state=$STATEKIT_STATE"} \
        ${STATEKIT_FLEET:+"--fleet=$STATEKIT_FLEET"} ${STATEKIT_WAVE:+"--wave=$STATEKIT_WAVE"}
      case $STATEKIT_JOB in
      plan)
        : > plan.txt
        statekit plan "$@" --verify-scope touched --verify-out plan.txt --format markdown \
          -- "$STATEKIT_PLAYBOOK" > report.md
        ;;
      apply)
        statekit apply "$@" --verify-scope touched --lock-timeout 10m --yes -- "$STATEKIT_PLAYBOOK"
        ;;
      backup)
        statekit backup "$@"
        statekit snapshots verify "$@" --max-age 26h
        ;;
      *)
        echo "There is no job $STATEKIT_JOB. Give plan, apply or backup." >&2
        exit 1
        ;;
      esac
