"""Zhao and Wan, "Robust Nonparametric Regression under Poisoning Attack": an attacker replaces training labels."""
