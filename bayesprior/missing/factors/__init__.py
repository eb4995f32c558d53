"""The engine of tables and networks: a product of factors, one EM, and one Gaussian spread."""
