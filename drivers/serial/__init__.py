"""What every serial driver needs: finding the port, reading it, and logging its bytes."""
