"""The second half of the compiler, which *lowers* drafts to a plan: references resolved and includes flattened."""
