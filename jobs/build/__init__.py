"""The indexing job."""
