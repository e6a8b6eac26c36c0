"""Callshot: the service, its client and its command line."""
