"""scikit-learn classes: they check the input, call `core` and keep the state."""
