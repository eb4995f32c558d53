"""What every part shares: errors, settings, display, saving and the convergence gate."""
