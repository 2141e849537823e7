"""The slow curve under peaks that are signal."""
