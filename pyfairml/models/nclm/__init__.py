"""Komiyama's non-convex linear model."""
