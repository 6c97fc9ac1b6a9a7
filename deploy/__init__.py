"""What a machine needs in order to run deltarig."""
