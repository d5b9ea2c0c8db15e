"""Encoded rows in blocks, and sums over them."""
