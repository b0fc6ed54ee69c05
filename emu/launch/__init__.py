"""From a Python function to virtual cores that run it: compiling, passing arguments, and telling what went wrong."""
