"""The answers of the verbs, for a loss of the catalogue and rows in groups."""
