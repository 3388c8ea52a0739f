"""YAML in, a checked and immutable plan out. Pure but for reading and freezing source files."""
