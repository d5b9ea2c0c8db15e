"""Saved models: a zip archive of JSON and arrays, which holds data and no code."""

from pyfairml.storage.model import read_model, refuse_unsaveable, write_model

__all__ = ["read_model", "refuse_unsaveable", "write_model"]
