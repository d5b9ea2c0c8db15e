"""Fair kernel regression through cross-covariance operators (Pérez-Suay et al.).

Every model here minimises (1/n)‖y − b − f‖² + λ‖f‖² + μ·dependence(f). ``tradeoff`` solves the
ridge regression at μ = 0, and moves from there to any μ.
"""
