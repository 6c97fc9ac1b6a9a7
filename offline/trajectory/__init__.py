"""Where the scooter was, and how it stood."""
