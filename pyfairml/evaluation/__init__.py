"""Measures of accuracy and of the gaps between groups."""
