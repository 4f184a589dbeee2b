"""The lock, what is due, and the scheduler. This package calls the loads, and no load calls it."""
