"""A sheet, a prompt with fields, and one ordinary run for each row."""
