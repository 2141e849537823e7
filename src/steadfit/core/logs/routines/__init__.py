"""What a log does by the clock: which cycles it has, and the profile of each."""
