"""Many runs at once: sweeps, tuning, and checking the timing model against measurements."""
