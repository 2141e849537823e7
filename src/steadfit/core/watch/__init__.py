"""Judges a batch of new rows as a whole: how many lie far out, and which depart from the model for a long time."""
