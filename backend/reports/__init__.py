"""Questions about runs. Everything here only reads."""
