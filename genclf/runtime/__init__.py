"""Process-wide state that genclf borrows and gives back: threads, Pyro and the terminal."""
