-- The cluster's id, which each host remembers, so that none takes another cluster for its own.
CREATE TABLE IF NOT EXISTS ingestion_cluster (id TEXT PRIMARY KEY);
INSERT INTO ingestion_cluster SELECT gen_random_uuid() WHERE NOT EXISTS (TABLE ingestion_cluster);

-- A time that a person writes may be in any form and zone that PostgreSQL reads, as `now()` is.
-- It is stored in our one form. Without a zone it is UTC, as in SQLite.
CREATE OR REPLACE FUNCTION ingestion_utc_text(TEXT) RETURNS TEXT
    LANGUAGE sql STABLE STRICT SET timezone = 'UTC' AS $$
    SELECT to_char(least(greatest($1::timestamptz(3), '1970-01-02'), '9999-01-01'),
        'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"') $$;

CREATE OR REPLACE FUNCTION ingestion_in_utc() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.mode_changed_at := ingestion_utc_text(NEW.mode_changed_at);
    NEW.paused_until := ingestion_utc_text(NEW.paused_until);
    NEW.muted_until := ingestion_utc_text(NEW.muted_until);
    RETURN NEW;
END $$;
-- Triggers fire in the order of their names, so this one comes before ingestion_mode_changed.
DROP TRIGGER IF EXISTS ingestion_in_utc ON ingestion_sources;
CREATE TRIGGER ingestion_in_utc
    BEFORE INSERT OR UPDATE OF mode_changed_at, paused_until, muted_until ON ingestion_sources
    FOR EACH ROW EXECUTE FUNCTION ingestion_in_utc();
UPDATE ingestion_sources SET paused_until = paused_until;

-- SQLite's strftime(FORMAT, 'now', '-25 hours'), as the manual uses it.
CREATE OR REPLACE FUNCTION strftime(form TEXT, moment TEXT, shift TEXT DEFAULT '0 days')
    RETURNS TEXT LANGUAGE plpgsql STABLE SET timezone = 'UTC' AS $$
BEGIN
    IF form != '%Y-%m-%dT%H:%M:%fZ' THEN
        RAISE 'this strftime writes only the form of josh-units'' times'
            USING HINT = 'Use to_char for any other.';
    END IF;
    RETURN ingestion_utc_text((moment::timestamptz + shift::interval)::text);
END $$;

ALTER TABLE ingestion_skips DROP CONSTRAINT ingestion_skips_reason_check, ADD CHECK (reason IN (
    'lock_held', 'missed', 'paused', 'blocked', 'blackout', 'condition', 'no_new_data'));
ALTER TABLE ingestion_queue DROP CONSTRAINT ingestion_queue_cause_check, ADD CHECK (cause IN (
    'tick', 'trigger', 'retry', 'after', 'window', 'manual', 'boot', 'downstream', 'files'));
