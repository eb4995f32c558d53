"""What is asked and assumed: queries, quantities, their bounds, and mechanisms."""
