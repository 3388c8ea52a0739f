"""Runs that a cluster's workers drive, as every other machine deals with them."""
