"""From a device and a kernel to a run: jobs, memory, launching and the report."""
