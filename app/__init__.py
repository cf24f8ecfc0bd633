"""Find images by their colour regions."""
