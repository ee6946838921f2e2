"""The write protocol: locks, the conservation check, the commit, and fleets."""
