ingest:
  hosts:
    ingest-1.example.org:
      josh_units_sources: [packages]
    ingest-2.example.org:
      josh_units_sources: [disk-usage]
