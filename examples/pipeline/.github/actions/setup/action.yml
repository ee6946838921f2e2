name: Set up
description: Installs statekit and Terraform, and assumes the role that reaches the states.
inputs:
  source:
    description: Where pip finds statekit.
    required: true
  role:
    description: The ARN of the AWS role.
    required: true
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v5
      with:
        python-version: "3.12"
    - uses: hashicorp/setup-terraform@v3
      with:
        terraform_version: 1.15.5
        terraform_wrapper: false # It would add its own lines to what statekit reads.
    - uses: aws-actions/configure-aws-credentials@v4
      with:
        role-to-assume: ${{ inputs.role }}
        aws-region: ${{ env.AWS_REGION }}
    - run: pip install --quiet "$STATEKIT_SOURCE"
      shell: bash
      env:
        STATEKIT_SOURCE: ${{ inputs.source }}
