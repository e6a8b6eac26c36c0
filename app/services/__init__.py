"""What Callshot does, as plain functions on a database session."""
