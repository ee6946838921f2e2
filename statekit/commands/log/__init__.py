"""`log`: one timeline of a state, from its backend's versions and the store's snapshots."""
