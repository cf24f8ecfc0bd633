"""The steps of decoding, which `regionmatch.index.images` puts together."""
