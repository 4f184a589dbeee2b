"""Files in the landing folder, and how CSV is read."""
