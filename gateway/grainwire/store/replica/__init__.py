"""A gateway's side of replication."""
