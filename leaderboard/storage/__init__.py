"""Postgres: connections, SQL, partitions, the replication stream and the embedded server."""
