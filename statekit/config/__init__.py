"""Terraform code: a module's files, what they declare, and the references between them."""
