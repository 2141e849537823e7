"""Proved upper bounds on the damage."""
