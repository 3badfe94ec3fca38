"""The memory's index on a hub, derived from every gateway's grains.

Words are stemmed by Snowball here and by Porter on a gateway, which differ on a few. `verify`
checks each entry against its grain, but cannot check a vector, nor notice an entry that is missing.

Poses of a frame that several robots have are told apart as `base_link@north`, and body state as
`battery@north`. The configuration's `body_frame` names the robot whose position the tools give.
"""
