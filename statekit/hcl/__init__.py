"""HCL as text: a file with spans, edits to it, its literal values, and new code."""
