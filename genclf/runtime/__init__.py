"""What every layer shares: threads, Pyro's state, the terminal, files and argument checks."""
