"""Files in, typed pandas frames out, a batch at a time.

A first pass surveys every cell and settles how each column is read. Later passes only convert,
so a column cannot change its type between batches.
"""
