"""Logistic regression whose hard decisions meet a bound on the gaps between groups."""
