"""Work that runs on a cluster or changes a store."""
