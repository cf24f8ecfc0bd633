"""Listing sources and reading their images."""
