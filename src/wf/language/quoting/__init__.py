"""Keeps values as data in bash and inline scripts: a reference becomes a read of a file, never source text."""
