"""Values and small tools that every other room uses."""
