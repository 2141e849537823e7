"""Peng and Yang, "Adversarial learning for nonparametric regression": an attacker moves the inputs of a query."""
