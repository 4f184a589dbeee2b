"""Work on a warehouse between its loads: one-off scripts and retention."""
