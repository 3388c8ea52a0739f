"""Text to structure: YAML with positions, references and conditions."""
