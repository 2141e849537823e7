"""The passes over all rows: drawing the sample, adding up the trusted rows, and counting the others."""
