"""Estimators that are built on another one, most of them to gain a proof against bad rows."""
