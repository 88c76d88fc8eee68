"""Fitting a baseline on some rows, and predicting others."""
