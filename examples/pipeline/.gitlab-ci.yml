# Each environment is a branch. README.md lists the variables to set.

# Inputs, because GitLab.com lets nobody set pipeline variables in a new project.
spec:
  inputs:
    undo:
      description: How to undo a run. A revert keeps what Terraform has written since.
      default: revert
      options: [revert, rollback]
    run:
      description: The run to undo, from the line "To undo" in the log of its apply job.
      default: ""
      regex: ^([0-9]{8}-[0-9]{6}-[0-9a-f]{6})?$
    force:
      description: Let a rollback lose what Terraform has written since.
      default: "false"
      options: ["false", "true"]
---
include:
  - component: $CI_SERVER_FQDN/GROUP/statekit/statekit@v0.3.0
    inputs:
      as: .statekit
      job: plan
      source: git+$CI_SERVER_URL/GROUP/statekit.git@v0.3.0
      store: s3://$STATE_BUCKET/statekit/$ENVIRONMENT/
      fleet: fleets/$ENVIRONMENT.yaml

stages: [plan, apply]

workflow:
  rules:
    - if: $CI_MERGE_REQUEST_TARGET_BRANCH_NAME =~ /^(dev|prd)$/
      variables:
        ENVIRONMENT: $CI_MERGE_REQUEST_TARGET_BRANCH_NAME
    - if: $CI_COMMIT_BRANCH =~ /^(dev|prd)$/
      variables:
        ENVIRONMENT: $CI_COMMIT_BRANCH

variables:
  TERRAFORM_VERSION: 1.15.5

default:
  image: python:3.12
  before_script:
    - >-
      curl --fail --silent --show-error --output /tmp/terraform.zip
      "https://releases.hashicorp.com/terraform/$TERRAFORM_VERSION/terraform_${TERRAFORM_VERSION}_linux_amd64.zip"
    - unzip -q /tmp/terraform.zip terraform -d /usr/local/bin

plan:
  extends: .statekit
  stage: plan
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - sh ci/state.sh init
    - !reference [.statekit, script]
    - sh ci/state.sh plan-new-roots
  after_script: # A plan that failed is reported too.
    - >-
      python3 ci/comment.py | curl --fail --silent --show-error --data-binary @-
      --header "PRIVATE-TOKEN: $COMMENT_TOKEN" --header "Content-Type: application/json"
      "$CI_API_V4_URL/projects/$CI_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes"
  artifacts:
    when: always
    paths: [report.md, plan.txt]

apply:
  extends: .statekit
  variables: {STATEKIT_JOB: apply}
  stage: apply
  rules:
    - if: $CI_PIPELINE_SOURCE == "push"
  resource_group: $ENVIRONMENT
  environment:
    name: $ENVIRONMENT
  script:
    - sh ci/state.sh init
    - !reference [.statekit, script]
    - sh ci/state.sh deploy

# Start it with "New pipeline". A manual job of an old pipeline would not do: GitLab blocks those
# once a later deployment has run.
undo:
  extends: .statekit
  stage: apply
  rules:
    - if: $CI_PIPELINE_SOURCE == "web" && "$[[ inputs.run ]]" != ""
  variables:
    UNDO: $[[ inputs.undo ]]
    RUN: $[[ inputs.run ]]
    FORCE: $[[ inputs.force ]]
  resource_group: $ENVIRONMENT
  environment:
    name: $ENVIRONMENT
    action: access
  script:
    - pip install --quiet -- "$STATEKIT_SOURCE"
    - sh ci/state.sh "$UNDO"

backup:
  extends: .statekit
  variables: {STATEKIT_JOB: backup}
  stage: apply
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - sh ci/state.sh init
    - !reference [.statekit, script]
    - sh ci/state.sh prune
