"""Any table in, checked and encoded columns out. The only part that knows about frames."""
