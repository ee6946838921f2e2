"""`refactor`: proving a refactoring with real plans, showing it, and writing its files."""
