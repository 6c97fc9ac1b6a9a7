"""Open what holds several sensors, with their mounts and lenses, for `offline.importing`."""
