"""Tables that the commands write."""
