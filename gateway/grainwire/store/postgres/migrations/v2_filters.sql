-- Whole grains can be found by their session, their run and their place. `filters` is how many
-- of the filters' columns the writer of a row has filled. It is null in the first release's rows,
-- which have ten, and a query by a later column opens those rows to look.
ALTER TABLE grains ADD session_id text, ADD run_id text, ADD place text, ADD filters smallint;
