"""Slow, obvious versions of each formula, as oracles for the tests."""
