# Each environment is a branch. README.md lists the variables to set.
name: State

on:
  pull_request:
    branches: [dev, prd]
  push:
    branches: [dev, prd]
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      undo:
        description: How to undo a run. A revert keeps what Terraform has written since.
        type: choice
        options: [revert, rollback]
      run:
        description: The run to undo, from the line "To undo" in the log of its apply job.
        required: true
      force:
        description: Let a rollback lose what Terraform has written since.
        type: boolean

permissions:
  contents: read
  id-token: write
  pull-requests: write

env:
  ENVIRONMENT: ${{ github.base_ref || github.ref_name }}
  STATE_BUCKET: ${{ vars.STATE_BUCKET }}
  STATEKIT_STORE: s3://${{ vars.STATE_BUCKET }}/statekit/${{ github.base_ref || github.ref_name }}/
  AWS_REGION: ${{ vars.AWS_REGION }}

jobs:
  plan:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/setup
        with: {role: "${{ vars.AWS_ROLE }}"}
      - run: sh ci/state.sh init
      - uses: OWNER/statekit@v0.3.0
        with: {job: plan, store: "${{ env.STATEKIT_STORE }}", fleet: "fleets/${{ env.ENVIRONMENT }}.yaml"}
      - run: sh ci/state.sh plan-new-roots
      - if: ${{ !cancelled() }} # A plan that failed is reported too.
        env:
          COMMENT_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: >-
          python3 ci/comment.py | curl --fail --silent --show-error --data-binary @-
          --header "Authorization: Bearer $COMMENT_TOKEN" --header "Content-Type: application/json"
          "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/issues/$NUMBER/comments"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: plan
          path: |
            report.md
            plan.txt

  apply:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    concurrency: state-${{ github.ref_name }}
    environment: ${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/setup
        with: {role: "${{ vars.AWS_ROLE }}"}
      - run: sh ci/state.sh init
      - uses: OWNER/statekit@v0.3.0
        with: {job: apply, store: "${{ env.STATEKIT_STORE }}", fleet: "fleets/${{ env.ENVIRONMENT }}.yaml"}
      - run: sh ci/state.sh deploy

  undo:
    if: github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    concurrency: state-${{ github.ref_name }}
    environment: ${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/setup
        with: {role: "${{ vars.AWS_ROLE }}"}
      - run: pipx install git+https://github.com/OWNER/statekit@v0.3.0
      - run: sh ci/state.sh "$UNDO"
        env:
          UNDO: ${{ inputs.undo }}
          RUN: ${{ inputs.run }}
          FORCE: ${{ inputs.force }}

  backup:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        branch: [dev, prd]
    env:
      ENVIRONMENT: ${{ matrix.branch }}
      STATEKIT_STORE: s3://${{ vars.STATE_BUCKET }}/statekit/${{ matrix.branch }}/
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ matrix.branch }}
      - uses: ./.github/actions/setup
        with: {role: "${{ vars.AWS_ROLE }}"}
      - run: sh ci/state.sh init
      - uses: OWNER/statekit@v0.3.0
        with: {job: backup, store: "${{ env.STATEKIT_STORE }}", fleet: "fleets/${{ env.ENVIRONMENT }}.yaml"}
      - run: sh ci/state.sh prune
