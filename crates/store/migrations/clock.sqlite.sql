-- The database's clock, in Unix milliseconds.
CREATE VIEW IF NOT EXISTS clock AS SELECT CAST(ROUND(unixepoch('subsec') * 1000) AS BIGINT) AS now_ms;
