"""Kernels that turn pixels into regions."""
