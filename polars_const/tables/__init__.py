"""The user's tables as arrays: targets, weights, keys and bins."""
