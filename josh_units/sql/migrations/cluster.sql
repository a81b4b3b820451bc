-- The tables that only a cluster has. Their times are on the database's clock.

CREATE TABLE ingestion_hosts (
    name TEXT PRIMARY KEY NOT NULL,
    machine_id TEXT NOT NULL,
    boot TEXT NOT NULL,
    -- A boot that speaks after another has followed it is a clone's.
    previous_boot TEXT,
    version TEXT NOT NULL,
    seen_at TEXT NOT NULL,
    -- Since when its signs of life have come without a gap.
    present_since TEXT NOT NULL,
    clock_offset DOUBLE PRECISION NOT NULL,
    retired_at TEXT
);

-- The settings in force for each source, less all that says what its job runs.
CREATE TABLE ingestion_settings (
    source TEXT PRIMARY KEY NOT NULL,
    settings TEXT NOT NULL,
    digest TEXT NOT NULL,
    is_shared INTEGER NOT NULL,
    published_by TEXT NOT NULL,
    published_at TEXT NOT NULL
);

-- Which hosts declare each source, and with which settings.
CREATE TABLE ingestion_members (
    source TEXT NOT NULL,
    host TEXT NOT NULL,
    digest TEXT NOT NULL,
    timer_armed INTEGER NOT NULL,
    PRIMARY KEY (source, host)
);

-- What has been told of each shared source and each host. While `claimed_at` is set, `host` has
-- alerts to deliver, and `told_before` is what stands if it never does.
CREATE TABLE ingestion_told (
    subject TEXT PRIMARY KEY NOT NULL,
    told TEXT NOT NULL,
    told_before TEXT,
    host TEXT NOT NULL,
    claimed_at TEXT
);
