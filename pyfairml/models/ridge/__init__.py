"""Fair ridge regression: ``frrm`` and ``fgrrm``."""
