"""What is fresh, paused or broken, and telling someone."""
