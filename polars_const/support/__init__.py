"""Plumbing that knows nothing of losses: threads, kernels, files and messages."""
