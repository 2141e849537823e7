"""The model for logs: other inputs + routines + level + noise, with faults as episodes.

See docs/method/log-model.md.
"""
