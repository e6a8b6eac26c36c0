"""I/O without policy."""
