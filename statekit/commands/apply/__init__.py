"""`plan`, `apply` and the one-step commands: what is pending, the job, and saved plans."""
