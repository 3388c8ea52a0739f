"""The first half of the compiler: files to drafts whose keys, dependencies and includes are checked."""
