"""``gap`` and ``adapt``."""
