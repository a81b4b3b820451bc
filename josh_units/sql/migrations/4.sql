-- No table changes. Only runners of 0.2 read this view, and `views.sql` has changed.
DROP VIEW IF EXISTS ingestion_standing;
