"""The work of each command that is no playbook run. `cli/` has their flags."""
