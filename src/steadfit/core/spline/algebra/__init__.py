"""Linear algebra for sparse designs and banded systems."""
