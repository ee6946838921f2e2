"""`rollback`: a new run that puts back a snapshot, a kept version, or what a run replaced."""
