"""Snippets and skills: one mechanism, two kinds."""
