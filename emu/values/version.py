"""The release, which reports and case results record."""

__version__ = "0.1.0"
