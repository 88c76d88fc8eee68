"""From keys to codes, and from codes to groups of rows that solvers can reduce."""
