"""`edit`: a state, or one instance of it, changed in the user's editor."""
