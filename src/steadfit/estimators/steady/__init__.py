"""The default estimator, and the functions that call it."""
