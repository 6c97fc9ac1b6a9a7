"""Train the model that finds what to blur."""
