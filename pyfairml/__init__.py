"""Fair regression: models whose dependence on sensitive attributes is bounded."""
