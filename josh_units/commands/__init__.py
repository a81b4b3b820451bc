"""What a person asks for: run, backfill, edit, backup, doctor, why and the rest."""
