"""A ride in the formats that other tools read."""
