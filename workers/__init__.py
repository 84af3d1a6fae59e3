"""What runs: the node with its background work, and the command line."""
