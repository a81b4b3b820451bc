"""Code that runs in the application's own interpreter."""

import os

DRIVER = os.path.join(os.path.dirname(__file__), "driver.py")
