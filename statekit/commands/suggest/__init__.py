"""`suggest`: a playbook from what a plan would destroy and create."""
