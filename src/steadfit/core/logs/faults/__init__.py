"""The faults of a log: single rows that are junk, and episodes, each with the reason that a technician would give."""
