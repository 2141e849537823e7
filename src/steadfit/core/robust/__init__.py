"""The robust fit of a sample: one model of the rows, one refinement, and one score that judges every proposal."""
