"""Costs between regions, and Integrated Region Matching over them."""
