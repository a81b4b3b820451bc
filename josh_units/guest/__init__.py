"""Code that runs in the application's own interpreter."""
