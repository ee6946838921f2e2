name: Set up
description: Installs Terraform, and assumes the role that reaches the states.
inputs:
  role:
    description: The ARN of the AWS role.
    required: true
runs:
  using: composite
  steps:
    - uses: hashicorp/setup-terraform@v3
      with:
        terraform_version: 1.15.5
        terraform_wrapper: false # It would add its own lines to what statekit reads.
    - uses: aws-actions/configure-aws-credentials@v4
      with:
        role-to-assume: ${{ inputs.role }}
        aws-region: ${{ env.AWS_REGION }}
