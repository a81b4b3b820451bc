"""What systemd starts: the dispatcher, the boot and health passes, the courier, the failed unit."""
