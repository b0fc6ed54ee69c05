"""The block pipeline behind `job.blocks`: from a specification to a plan, and from a plan to each core's DMAs."""
