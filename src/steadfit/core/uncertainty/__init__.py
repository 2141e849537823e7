"""How sure a curve is: what widens and narrows its bands, plausible curves, and the input behind a reading."""
