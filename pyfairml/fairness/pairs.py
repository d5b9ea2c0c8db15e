"""Moved."""

from pyfairml.fairness.individual import by_position

__all__ = ["by_position"]
