"""The Ouster lidar: its sockets, its packets and its captures."""
