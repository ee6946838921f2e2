#!/bin/sh
# What the pipelines do around statekit's own jobs, on GitLab and GitHub alike.
set -eu
export TF_IN_AUTOMATION=1 TF_INPUT=0

# In name order. Give a root that others read a name that sorts first.
each_root() {
  for root in "live/$ENVIRONMENT"/*/; do
    terraform -chdir="$root" "$@"
  done
}

case $1 in
init) each_root init -backend-config="bucket=$STATE_BUCKET" ;;
deploy) each_root apply -auto-approve -lock-timeout=10m ;;
prune) statekit snapshots prune --keep-last 10 --keep-within 90d --yes ;;
plan-new-roots)
  # A root that has no state yet is not among statekit's plans, and must be reviewed too.
  for root in "live/$ENVIRONMENT"/*/; do
    if ! grep -qxF "# Folder: ${root%/}" plan.txt; then
      printf '\n# Folder: %s\n' "${root%/}" >> plan.txt
      terraform -chdir="$root" plan -no-color -lock=false >> plan.txt
    fi
  done
  ;;
revert) statekit revert "$RUN" --lock-timeout 10m --yes ;;
rollback)
  # If Terraform has written since the run, that is lost, so statekit refuses unless FORCE is true.
  force=$([ "${FORCE:-}" = true ] && echo --force || true)
  statekit rollback "$RUN" $force --lock-timeout 10m --yes
  ;;
*)
  echo "There is no task $1." >&2
  exit 1
  ;;
esac
