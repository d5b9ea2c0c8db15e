"""Definitions of unfairness, and the search for the penalty that meets a bound."""
