"""resize: the host works out where each output reads along each axis, and the cores apply that an axis at a time."""
