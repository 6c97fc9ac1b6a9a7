"""Any maker's lidar, as points: how they are stored, and the files that hold them."""
