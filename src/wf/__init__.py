"""A durable workflow runner for AI coding agents."""
