"""The hub: many gateways' stores in one PostgreSQL database. `docs/fleet.md` has the layout."""
