"""Keep people and private places out of what is passed around."""
