"""How large an image may be. The limits let a 200-megapixel photo in."""

MAX_PIXELS = 256_000_000
MAX_SIDE = 1_000_000
MAX_BYTES = 2**30
