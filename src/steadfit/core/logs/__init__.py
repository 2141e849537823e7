"""The model for rows in time: other inputs + routines + level + noise, with faults as episodes. See docs/method.md."""
