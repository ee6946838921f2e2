"""Real plans and imports, in a scratch copy of the configuration."""
