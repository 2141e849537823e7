"""Searches for damage. What they find is a lower bound, never a certificate."""
