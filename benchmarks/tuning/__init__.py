"""Fitting the constants of the default profile."""
