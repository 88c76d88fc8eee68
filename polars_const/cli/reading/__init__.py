"""The user's files as scans, with no line lost unseen and no value guessed.

A library parses each format. `Source` finds the columns and checks the rows, and `read` settles
what the text of keys, labels and times means, for all the tables of a command together.
"""
