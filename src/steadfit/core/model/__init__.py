"""What is fitted and saved: the surface, the noise, the rule that judges rows, and the bands."""
