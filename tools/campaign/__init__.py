"""The parts of the kill campaign."""
