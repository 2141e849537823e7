"""Step 1: a first guess at the honest rows."""
