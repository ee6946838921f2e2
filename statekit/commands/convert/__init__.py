"""`convert`: files of tfmigrate and of Terragrunt 0.18, in their present-day forms."""
