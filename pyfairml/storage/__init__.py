"""Saved models: a zip archive of JSON and arrays, which holds data and no code."""
