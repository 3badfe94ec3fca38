"""The memory's index on a hub, derived from every gateway's grains."""
