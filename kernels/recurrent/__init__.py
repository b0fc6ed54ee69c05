"""lstm and gru: one product for all the inputs, and then a phase for each step in time."""
