#!/bin/sh
# The work of each job, for GitLab and GitHub alike. It needs ENVIRONMENT and STATE_BUCKET.
set -eu

export STATEKIT_STORE="s3://$STATE_BUCKET/statekit/$ENVIRONMENT/"
export TF_IN_AUTOMATION=1 TF_INPUT=0
fleet="fleets/$ENVIRONMENT.yaml"

# In name order. Give a root that others read a name that sorts first.
each_root() {
  for root in "live/$ENVIRONMENT"/*/; do
    terraform -chdir="$root" "$@"
  done
}

init() {
  each_root init -backend-config="bucket=$STATE_BUCKET"
}

case $1 in
plan)
  init
  # Terraform's own plan would not see the migrations, so statekit runs it against their result.
  : > plan.txt
  statekit plan migrations --fleet "$fleet" --verify --verify-scope touched \
    --verify-out plan.txt --format markdown > report.md
  # A root that has no state yet is not among those, and its plan must be reviewed too.
  for root in "live/$ENVIRONMENT"/*/; do
    if ! grep -qxF "# Folder: ${root%/}" plan.txt; then
      printf '\n# Folder: %s\n' "${root%/}" >> plan.txt
      terraform -chdir="$root" plan -no-color -lock=false >> plan.txt
    fi
  done
  ;;
apply)
  init
  statekit apply migrations --fleet "$fleet" --verify --verify-scope touched \
    --lock-timeout 10m --yes
  each_root apply -auto-approve -lock-timeout=10m
  ;;
revert)
  # Takes back the run's moves, and keeps what Terraform has written since.
  statekit revert "$RUN" --lock-timeout 10m --yes
  ;;
rollback)
  # Puts back the whole state from before the run. If Terraform has written since, that is lost,
  # so statekit lists the cost and refuses unless FORCE is true.
  force=$([ "${FORCE:-}" = true ] && echo --force || true)
  statekit rollback "$RUN" $force --lock-timeout 10m --yes
  ;;
backup)
  init
  statekit backup --fleet "$fleet"
  statekit snapshots prune --keep-last 10 --keep-within 90d --yes
  ;;
*)
  echo "There is no job $1. Give plan, apply, revert, rollback or backup." >&2
  exit 1
  ;;
esac
