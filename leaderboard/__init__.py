"""A leaderboard server with exact ranks and every write durable in Postgres."""
