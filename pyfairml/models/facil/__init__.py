"""Fair kernel regression through cross-covariance operators (Pérez-Suay et al.)."""
