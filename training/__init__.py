"""What makes or scores a model. Each model has a folder; `evaluate` scores what is built on them."""

SIMULATED = "simulated"  # the test part that is made on the spot, and needs no data
LOOK_ALIKES = "look-alikes"  # simulated streets that repeat
