"""Train the model that finds road users in a scan."""
