"""Refactorings. Each turns code into edits to it and moves in the states, and writes nothing."""
