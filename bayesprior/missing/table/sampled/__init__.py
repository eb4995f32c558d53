"""A table whose completions are drawn by chains, where they are too many to list."""
