"""From formulas and tables to encoded rows."""
