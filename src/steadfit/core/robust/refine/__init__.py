"""Step 2: expectation and maximisation, from a guess at the honest rows to a fixed point."""
