"""The hub: many gateways' stores in one PostgreSQL database. See `docs/reference/hub.md`.

Gateway N's share is the schema `grainwire_N`, and `grainwire_0` is the hub's own. In a share,
`segments` is partitioned by month and `grains` by year. A share's chain and data commit together on
one server, so no two-phase commit is needed. The hub keeps a data server's password in a user
mapping. A gateway that records a change against a grain's policy is outvoted by the other holders'
copies, and `verify` names it.
"""
