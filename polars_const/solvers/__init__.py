"""The minimisers of the losses. Each takes all groups in one call, and gives arrays by group."""
