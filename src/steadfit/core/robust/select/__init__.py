"""Step 3: proposals are refined in turn, and one comparison accepts or refuses each."""
