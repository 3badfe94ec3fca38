-- Set in a row that is a bundle: the readings of one commit, for the shapes from `shape` to this.
ALTER TABLE journal ADD COLUMN last_shape INTEGER;

-- Set in a segment that joins short boots of one device, whose rows are from `boot` to this.
ALTER TABLE segments ADD COLUMN last_boot INTEGER;
CREATE INDEX segments_by_last_boot ON segments (last_boot, boot) WHERE last_boot IS NOT NULL;

-- So that the stamps of those boots can go.
CREATE INDEX segments_by_stamp ON segments (stamp);

-- A running gateway looks for these every few seconds, among boots that may be millions.
CREATE INDEX boots_in_trouble ON boots (device) WHERE lost OR quarantined;
