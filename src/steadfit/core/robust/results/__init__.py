"""Step 4: from the chosen fit to the surface, the bands and the suspect regions."""
