"""A ride as one page, and in a viewer."""
