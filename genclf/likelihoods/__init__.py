"""One family a file: its Pyro program first, then its conjugate posterior, if it has one."""
