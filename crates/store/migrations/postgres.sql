-- What only PostgreSQL has. It is run again after each migration.

-- The database's clock, in Unix milliseconds.
CREATE OR REPLACE VIEW clock AS SELECT CAST(EXTRACT(EPOCH FROM statement_timestamp()) * 1000 AS BIGINT) AS now_ms;

CREATE OR REPLACE FUNCTION signal() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('banto', TG_ARGV[0]);
    RETURN NULL;
END $$;

-- A run that ends makes way for the next in its conversation.
CREATE OR REPLACE TRIGGER work AFTER INSERT OR UPDATE OF status, wake_at ON runs
    FOR EACH ROW WHEN (NEW.status <> 'running') EXECUTE FUNCTION signal('work');
CREATE OR REPLACE TRIGGER cancel AFTER UPDATE OF cancelling ON runs
    FOR EACH ROW WHEN (NEW.status = 'running') EXECUTE FUNCTION signal('look');
CREATE OR REPLACE TRIGGER vacancy AFTER DELETE ON seats FOR EACH ROW EXECUTE FUNCTION signal('look');
