"""Answering queries from one version of a store."""
