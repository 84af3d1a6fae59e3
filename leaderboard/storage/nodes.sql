-- Leases and ownership. A node's sessions have the application name `leaderboard ID`.

-- name: end_own_sessions
-- Postgres may never hear that a connection was cut, and would keep its locks and its slot for hours.
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE application_name = current_setting('application_name') AND pid <> pg_backend_pid() AND (
    pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1 AND mode = 'ExclusiveLock')
    OR xact_start < now() - make_interval(secs => $1) AND (backend_xid IS NOT NULL OR wait_event_type = 'Lock')
)

-- name: lock_node
SELECT pg_advisory_lock($1::bigint)

-- name: server_identity
SELECT extract(epoch FROM pg_postmaster_start_time())::text

-- name: renew_lease
-- $7 and $8 bound the times at which Postgres's clock agrees with the node's.
WITH loaded AS (
    SELECT id, owner, epoch, version, version - viewed AS lag
    FROM leaderboard.games JOIN unnest($3::integer[], $4::bigint[]) AS views (id, viewed) USING (id)
), renewed AS (
    INSERT INTO leaderboard.nodes (id, expires_at, url, role, takes_games, lags)
    SELECT $1, now() + make_interval(secs => $2), $5, $6,
           $9 AND extract(epoch FROM now())::float8 BETWEEN $7 AND $8,
           (SELECT coalesce(jsonb_object_agg(id, lag), '{}') FROM loaded WHERE lag > 0)
    ON CONFLICT (id) DO UPDATE
    SET expires_at = excluded.expires_at, takes_games = excluded.takes_games, lags = excluded.lags
)
SELECT id, owner, epoch, version, owner <> $1 AND owner NOT IN (SELECT id FROM leaderboard.live_nodes) AS orphaned
FROM loaded

-- name: end_lease
DELETE FROM leaderboard.nodes WHERE id = $1 OR expires_at < now() - interval '1 hour'

-- name: live_node_ids
SELECT id FROM leaderboard.live_nodes

-- name: database_time
SELECT now()

-- name: renewed_before
-- The other live nodes whose lease of $3 seconds dates from before $2.
SELECT id FROM leaderboard.live_nodes WHERE id <> $1 AND expires_at < $2::timestamptz + make_interval(secs => $3)

-- name: game_holder
-- Its live owner, or else the node that is best placed to take it.
SELECT extract(epoch FROM clock_timestamp())::float8 AS database_time, games.owner,
       holder.id IS NOT NULL AS held,
       coalesce(holder.id, heir.id) AS id, CASE WHEN holder.id IS NULL THEN heir.url ELSE holder.url END AS url
FROM leaderboard.games
LEFT JOIN leaderboard.live_nodes holder ON holder.id = games.owner AND holder.id <> $2
LEFT JOIN (SELECT id, url FROM leaderboard.heirs WHERE id <> $2 ORDER BY games, id LIMIT 1) heir ON true
WHERE games.id = $1

-- name: end_writes_of_node
-- A node that froze or was cut off in the middle of a statement still holds that statement's locks.
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE application_name = 'leaderboard ' || $1::bigint AND backend_xid IS NOT NULL AND wait_event_type = 'Client'

-- name: take_game
-- $3 is the owner that was found gone. Of two nodes that found the same, only one matches.
UPDATE leaderboard.games SET owner = $2, epoch = epoch + 1
WHERE id = $1 AND owner IS NOT DISTINCT FROM $3
  AND NOT EXISTS (SELECT FROM leaderboard.live_nodes WHERE live_nodes.id = $3 AND live_nodes.id <> $2)
RETURNING epoch

-- name: give_game
-- To the node $3, or else to the other node with the fewest games, or else to nobody. Taking it up is another epoch.
UPDATE leaderboard.games
SET owner = coalesce($3, (SELECT id FROM leaderboard.heirs WHERE id <> $2 ORDER BY games, id LIMIT 1)), epoch = epoch + 1
WHERE id = $1 AND owner = $2

-- name: create_game
-- It goes to the node $2 if $3 says so, or else to the one with the fewest games.
INSERT INTO leaderboard.games (name, owner)
SELECT $1, CASE WHEN $3 THEN $2::bigint ELSE (SELECT id FROM leaderboard.heirs ORDER BY games, id <> $2, id LIMIT 1) END
WHERE NOT EXISTS (SELECT FROM leaderboard.games WHERE name = $1)
ON CONFLICT DO NOTHING RETURNING id

-- name: games_of_node
SELECT id FROM leaderboard.games WHERE owner = $1

-- name: heirs
SELECT id, url FROM leaderboard.heirs ORDER BY url, id

-- name: node_states
SELECT id::text, url, role, takes_games, (SELECT count(*) FROM leaderboard.games WHERE owner = live_nodes.id) AS games,
       (SELECT coalesce(max(value::bigint), 0) FROM jsonb_each_text(lags)) AS lag_versions
FROM leaderboard.live_nodes ORDER BY url, id

-- name: owners_after
SELECT name AS game, holder.id::text AS node, holder.url, epoch, version,
       (SELECT coalesce(max((lags ->> games.id::text)::bigint), 0) FROM leaderboard.live_nodes) AS lag_versions
FROM leaderboard.games LEFT JOIN leaderboard.live_nodes holder ON holder.id = games.owner
WHERE name > $1 ORDER BY name LIMIT $2

-- name: confirmed_head
-- The lock makes this a write, which a deposed primary cannot confirm with its standby.
SELECT version, hash FROM leaderboard.games WHERE id = $1 FOR KEY SHARE

-- name: await_commit
-- Returns once a commit that the stream has shown, and that still waits for a standby, can be read.
SELECT FROM leaderboard.games WHERE id = $1 FOR SHARE

-- name: retained_wal_bytes
-- Any slot counts, since they all fill the same disk.
SELECT coalesce(max(pg_current_wal_lsn() - restart_lsn), 0)::float8 FROM pg_replication_slots
