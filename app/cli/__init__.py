"""The `callshot` command."""
