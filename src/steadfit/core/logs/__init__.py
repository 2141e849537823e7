"""Rows in time."""
