"""Prices an event log on a chip. Host threads cannot affect it, and one log can be timed again and again."""
