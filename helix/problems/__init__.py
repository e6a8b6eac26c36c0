"""The four benchmarks. Each gives a cost for the search, and a recount that shares none of it."""
