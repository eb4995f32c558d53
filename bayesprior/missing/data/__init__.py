"""The user's data as patterns of answers with their counts."""
