name: statekit
description: Proves or applies state migrations, or backs up states. Run `terraform init` first.
inputs:
  job:
    description: plan, apply or backup.
    required: true
  store:
    description: Where the snapshots and the history go. It must outlast the job.
    required: true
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
    description: Where pip finds statekit. By default it is this action's own copy.
    default: ""
runs:
  using: composite
  steps:
    - shell: bash
      env:
        STATEKIT_SOURCE: ${{ inputs.source || github.action_path }}
      run: pipx install --force -- "$STATEKIT_SOURCE"
    - shell: bash
      env:
        STATEKIT_JOB: ${{ inputs.job }}
        STATEKIT_STORE: ${{ inputs.store }}
        STATEKIT_PLAYBOOK: ${{ inputs.playbook }}
        STATEKIT_STATE: ${{ inputs.state }}
        STATEKIT_FLEET: ${{ inputs.fleet }}
        STATEKIT_WAVE: ${{ inputs.wave }}
      run: |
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
