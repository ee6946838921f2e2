"""`revert`: a run's moves and provider changes, applied backwards to today's states."""
