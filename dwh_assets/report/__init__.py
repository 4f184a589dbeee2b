"""The data-quality report: the warehouse's own records as one HTML file."""
