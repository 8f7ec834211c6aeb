"""All that makes a network fast and changes no result."""
