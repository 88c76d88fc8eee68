"""The search for segments: the sets of rows in which a model is off by more than chance.

A factor is a candidate key in one form, such as cut into bins. A combination of up to three factors
splits the rows into cells, and a segment is a cell that the search has chosen.

`factors` codes the keys, `evidence` tests cells, `corrections` fits and values their corrections,
and `search` puts those together.
"""
