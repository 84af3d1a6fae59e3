"""Who is online: in memory, with a time to live, and never in the log."""
