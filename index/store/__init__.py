"""The store: immutable shards, published by numbered manifests."""
