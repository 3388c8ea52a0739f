"""Pure decisions, which tests drive with plain values."""
