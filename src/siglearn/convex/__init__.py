"""Losses and solvers that the methods share. Nothing here is public."""
