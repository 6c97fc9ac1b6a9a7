"""What every camera driver needs: encoding, and video files."""
