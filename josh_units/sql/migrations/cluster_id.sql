-- The cluster's id, which each host remembers, so that none takes another cluster for its own.
CREATE TABLE IF NOT EXISTS ingestion_cluster (id TEXT PRIMARY KEY);
INSERT INTO ingestion_cluster SELECT gen_random_uuid() WHERE NOT EXISTS (TABLE ingestion_cluster);
