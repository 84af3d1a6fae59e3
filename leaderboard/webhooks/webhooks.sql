-- name: add_webhook
-- Whether the webhook is there now, also from an earlier try.
WITH added AS (
    INSERT INTO leaderboard.webhooks (game, id, url, types, secret)
    SELECT $1, $2, $3, $4, $5 WHERE (SELECT count(*) FROM leaderboard.webhooks WHERE game = $1 AND id <> $2) < $6
    ON CONFLICT (game, id) DO UPDATE SET url = excluded.url
    RETURNING id
)
SELECT EXISTS (SELECT FROM added)

-- name: webhook
SELECT id, url, types, created_at, secret FROM leaderboard.webhooks WHERE game = $1 AND id = $2

-- name: webhooks_after
SELECT id, url, types, created_at FROM leaderboard.webhooks WHERE game = $1 AND id > $2 ORDER BY id LIMIT $3

-- name: remove_webhook
WITH deliveries AS (DELETE FROM leaderboard.jobs WHERE game = $1 AND kind = $3 AND subject = $2),
     removed AS (DELETE FROM leaderboard.webhooks WHERE game = $1 AND id = $2 RETURNING id)
SELECT EXISTS (SELECT FROM removed)

-- name: webhook_delivery
SELECT url, secret, games.name, type, events.created_at, data::text
FROM leaderboard.webhooks JOIN leaderboard.events USING (game) JOIN leaderboard.games ON games.id = game
WHERE game = $1 AND webhooks.id = $2 AND events.id = $3
