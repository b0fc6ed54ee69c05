"""What people see: a summary, a timeline and exports. Nothing else in emu but the CLI prints."""
