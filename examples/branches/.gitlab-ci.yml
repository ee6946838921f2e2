# Each environment is a branch. README.md lists the variables to set.
workflow:
  rules:
    - if: $CI_MERGE_REQUEST_TARGET_BRANCH_NAME =~ /^(dev|prod)$/
      variables:
        ENVIRONMENT: $CI_MERGE_REQUEST_TARGET_BRANCH_NAME
    - if: $CI_COMMIT_BRANCH =~ /^(dev|prod)$/
      variables:
        ENVIRONMENT: $CI_COMMIT_BRANCH

default:
  image: $TOOLS_IMAGE

plan:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - sh ci/state.sh plan
  artifacts:
    when: always
    expose_as: State migrations
    paths: [report.md]

apply:
  rules:
    - if: $CI_PIPELINE_SOURCE == "push"
  resource_group: $ENVIRONMENT
  environment:
    name: $ENVIRONMENT
  script:
    - sh ci/state.sh apply
