"""`purge`: deletes the old copies of states that hold a secret, or that are in clear."""
