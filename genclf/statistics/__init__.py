"""Weighted per-class statistics that add, and the chunked pass that makes them."""
