"""Zafar's models, which limit covariances."""
