"""The hub: many gateways' stores in one PostgreSQL database. See `docs/fleet-layout.md`."""
