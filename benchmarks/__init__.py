"""Benchmarks of speed, memory and ranking."""
