"""The timing model against timed transfers: validating it, and fitting a chip's figures."""
