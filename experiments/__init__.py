"""Seeded scripts that reproduce the lecture and its papers on genclf's public interface."""
