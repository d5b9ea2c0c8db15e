"""What keeps a few rows from carrying the bound, in any model."""
