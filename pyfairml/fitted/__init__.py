"""A fitted model, and the numbers that follow from it."""
