"""A fit as ArviZ's groups of draws."""
