"""Playbooks on states: what is pending, planning, applying and saved plans."""
