"""The public fitting functions."""
