version: 1
steps:
  - rekey:
      address: aws_iam_user.team
      key: "{{ attributes.name }}"
  - move:
      from: module.network
      to: module.platform
