"""Comparing models with a baseline: scores, skills, intervals and the verdict."""
