"""Crossed keys: a constant is the sum of an effect for each key and combination of keys."""
