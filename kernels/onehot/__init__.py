"""one_hot: a file for each algorithm, and what they share."""
