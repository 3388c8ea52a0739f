"""A cluster's worker: a thin front that drives the runs which Temporal places on it."""
