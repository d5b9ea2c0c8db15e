"""Penalised fitting."""
