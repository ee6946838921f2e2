"""`copy`: whole states to another place, from where they are or from their backups."""
