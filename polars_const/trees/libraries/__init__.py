"""One module for each library whose models are read."""
