"""Train the sound model."""
