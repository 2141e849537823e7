"""Fits whose sensitivity to bad rows can be proved: the corridor and the Huber spline."""
