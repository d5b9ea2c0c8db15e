"""How well predictions do, and how they treat groups: the audit and the losses, on ``Scores``."""
