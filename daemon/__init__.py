"""The processes that run on the unit: supervisor, recorder and workers."""
