"""One file per derived stream, the runner, and the default models."""
