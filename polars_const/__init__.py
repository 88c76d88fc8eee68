"""The best constant per group, for any loss."""
