"""The range of a posterior quantity over every prior near a base prior."""
