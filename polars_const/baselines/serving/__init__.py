"""What a fitted `Baseline` does with its tables: look rows up, save them, and write them as SQL."""
