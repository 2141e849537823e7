"""The papers' theorems as experiments. Run them with `python -m studies`.

A study is a module of this package whose name has no leading underscore. The first line of its docstring is its
title, and its `run(lab)` returns the panels of one figure.
"""

from studies._lab import Lab
from studies._results import Exponent, Panel, Series, Sketch, fit_exponent

__all__ = ["Exponent", "Lab", "Panel", "Series", "Sketch", "fit_exponent"]
