"""Replication: a gateway's passes to its hub, and what comes back down."""
