"""The computer's own health."""
