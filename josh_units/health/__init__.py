"""What is fresh, paused or broken, in words and in figures, and the tool's check of itself."""
