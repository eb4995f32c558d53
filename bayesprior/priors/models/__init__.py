"""Making candidate models, and reading what they share."""
