"""Pyro distributions that the models need and Pyro lacks."""
