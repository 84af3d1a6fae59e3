-- name: claim_match
SELECT leaderboard.confirmed(replayed), (held).token, (held).snapshot, (held).sequence, pot, (held).expires_at
FROM leaderboard.claim_match($1, $2, $3, $4, $5, $6)

-- name: renew_match
SELECT leaderboard.confirmed(replayed), expires FROM leaderboard.renew_match($1, $2, $3, $4, $5)

-- name: save_snapshots
SELECT leaderboard.save_snapshots($1, $2, $3, $4, $5, $6)

-- name: save_snapshot
SELECT leaderboard.confirmed(leaderboard.save_snapshot($1, $2, $3, $4, $5, $6))

-- name: end_match
SELECT leaderboard.confirmed(leaderboard.end_match($1, $2, $3, $4, $5, $6, $7, $8, $9, $10))

-- name: match_ending
SELECT ending, scores, report FROM leaderboard.matches WHERE (game, id) = ($1, $2)

-- name: finishing_matches
-- In the games that this node owns, or that nobody does.
SELECT game, matches.id FROM leaderboard.matches JOIN leaderboard.games ON games.id = game
WHERE state = 'finishing' AND NOT EXISTS (
    SELECT FROM leaderboard.nodes WHERE nodes.id = games.owner AND nodes.expires_at > now() AND nodes.id <> $1
)
LIMIT $2

-- name: match_by_id
SELECT * FROM leaderboard.shown_matches WHERE (game, id) = ($1, $2)

-- name: matches_after
SELECT * FROM leaderboard.shown_matches WHERE game = $1 AND id > $2 AND state = coalesce($4, state) ORDER BY id LIMIT $3

-- name: unfinished_matches_after
-- These have an index, so finding orphans does not walk every match that has finished.
SELECT * FROM leaderboard.shown_matches
WHERE stored_state <> 'finished' AND stored_state = replace($4, 'expired', 'active') AND state = $4
  AND game = $1 AND id > $2
ORDER BY id LIMIT $3
