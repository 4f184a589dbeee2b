"""Table files to typed objects."""
