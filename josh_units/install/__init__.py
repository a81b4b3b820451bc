"""Planning an install, applying it, and removing it again."""
