"""The checker behind `check=True`: it finds the bugs that give right answers here and wrong ones on a board."""
