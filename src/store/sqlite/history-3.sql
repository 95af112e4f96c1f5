-- A record of `work` now has owners by line. The engine reads those of format 2 too, and stores each
-- anew when it changes. An older release cannot read the new ones, so it must not open this file.
-- With this cleared, the next engine also marks its fleet.
UPDATE progress SET record = json_set(record, '$.is_upgraded', json('false'));
