"""``monitor fit`` and ``monitor check``."""
