#!/bin/sh
# The work of each job. It needs ENVIRONMENT, STATEKIT_STORE and GitLab's own variables.
set -eu

export STATES="$CI_API_V4_URL/projects/$CI_PROJECT_ID/terraform/state"
export TF_HTTP_ADDRESS="$STATES/$ENVIRONMENT"
export TF_HTTP_LOCK_ADDRESS="$TF_HTTP_ADDRESS/lock" TF_HTTP_UNLOCK_ADDRESS="$TF_HTTP_ADDRESS/lock"
export TF_HTTP_LOCK_METHOD=POST TF_HTTP_UNLOCK_METHOD=DELETE
export TF_HTTP_USERNAME=gitlab-ci-token TF_HTTP_PASSWORD="$CI_JOB_TOKEN"
export TF_IN_AUTOMATION=1 TF_INPUT=0
: "${STATEKIT_STORE:?Name a bucket for the snapshots, since the disk of a job is thrown away.}"

terraform init

case $1 in
plan)
  # Every environment, so that a playbook which would fail in production never reaches dev.
  statekit plan migrations --fleet fleet.yaml --format markdown > report.md
  ;;
apply)
  statekit apply migrations --fleet fleet.yaml --wave "$ENVIRONMENT" --lock-timeout 10m --yes
  terraform apply -var-file="$ENVIRONMENT.tfvars" -auto-approve -lock-timeout=10m
  ;;
*)
  echo "There is no job $1. Give plan or apply." >&2
  exit 1
  ;;
esac
