"""KYMA: can gated oscillators compose operations that they never saw composed?

The entry point is `kyma.trial:run`. The plans in `prereg/` freeze this package, so a changed
model belongs in a new package with a plan of its own.
"""
