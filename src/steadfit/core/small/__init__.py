"""Small experiments: one input with few distinct values, fitted by averaging over Gaussian processes."""
