#!/bin/sh
# The main job on a copy of a sample state, in a scratch folder with a store of its own.
set -eu
examples=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export STATEKIT_STORE="$scratch/store"
statekit pull sample: > original.tfstate
cp original.tfstate terraform.tfstate
cp "$examples/rekey.yaml" .

run() {
  printf '\n$ %s\n' "$*"
  "$@"
}

run statekit backup
run cat rekey.yaml
run statekit plan rekey.yaml
run statekit apply rekey.yaml --yes
run statekit history
run statekit rollback --yes
run statekit diff original.tfstate terraform.tfstate --detailed-exitcode
