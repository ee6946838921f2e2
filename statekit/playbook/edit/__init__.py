"""The draft that steps change, the accounting of it, and the filters and templates they share."""
