"""The groups of tools/bench.py, one a module."""
