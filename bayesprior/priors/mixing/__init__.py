"""From the candidates' evidence and posteriors to their mixture."""
