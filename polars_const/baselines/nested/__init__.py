"""Nested keys: each group's constant is blended with its parent's."""
