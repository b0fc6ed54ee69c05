"""Numbers as users give and read them: dtypes, untyped arrays, units and plain results."""
