"""Train the model that tells what people do."""
