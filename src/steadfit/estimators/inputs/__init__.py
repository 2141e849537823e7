"""From users' tables and settings to checked arrays."""
