"""Errors, shared types and linear algebra."""
