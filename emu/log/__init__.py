"""What the cores did, as counts with no prices."""
