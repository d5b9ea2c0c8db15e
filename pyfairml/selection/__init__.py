"""Choosing r and other settings: paths and cross-validation."""
