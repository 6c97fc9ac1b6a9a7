"""Put other recorders' files on a ride's clock."""
