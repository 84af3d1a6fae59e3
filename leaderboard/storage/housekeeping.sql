-- Sessions, retention, and what a deleted game leaves.

-- name: configure_session
-- Not among the parameters of the connection, which a pooler would refuse or drop. Once set here, they also
-- outlast a change of Postgres's own settings.
SELECT set_config('synchronous_commit', 'on', false),
       set_config('default_transaction_isolation', 'read committed', false),
       set_config('statement_timeout', '0', false),
       set_config('lock_timeout', '0', false),
       set_config('idle_in_transaction_session_timeout', '0', false),
       set_config('jit', 'off', false)

-- name: retention_days
SELECT days FROM leaderboard.retention

-- name: set_retention
UPDATE leaderboard.retention SET days = $1

-- name: was_deleted
SELECT leaderboard.was_deleted($1, $2)

-- name: games_deleted_long_ago
SELECT id FROM leaderboard.deleted_games WHERE deleted_at < now() - interval '5 minutes'

-- name: forget_deletion
DELETE FROM leaderboard.deleted_games WHERE id = $1
