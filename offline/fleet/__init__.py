"""Many rides at once."""
