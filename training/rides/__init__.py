"""Learning without labels: the survey's map of a ride, projected back onto its scans and pictures."""
