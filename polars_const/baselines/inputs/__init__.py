"""The user's tables as arrays: rows, predictions, bins, and keys that match across tables."""
