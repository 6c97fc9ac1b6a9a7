"""The shared vocabulary: settings, streams, messages, clock, bus, verdict and log."""
