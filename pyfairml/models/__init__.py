"""The models: rows in, a frozen fit out."""
