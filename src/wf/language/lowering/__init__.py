"""The second half of the compiler: drafts to a plan, with references resolved and includes flattened."""
