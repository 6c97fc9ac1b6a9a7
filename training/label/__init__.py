"""Label a ride with a few clicks."""

SAM = "facebook/sam2.1-hiera-tiny"
