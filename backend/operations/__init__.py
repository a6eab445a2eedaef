"""Running an installation: its schema, its background threads, retention and backups."""
