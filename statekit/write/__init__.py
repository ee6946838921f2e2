"""The one way in which a state is written. Begin with `run.py`, and then read `commit.py`."""
