-- The secret is needed for signing, so it cannot be hashed. With no `types`, a webhook gets every event.
CREATE TABLE leaderboard.webhooks (
    game integer NOT NULL REFERENCES leaderboard.games ON DELETE CASCADE,
    id text COLLATE "C" NOT NULL,
    url text NOT NULL,
    types text[],
    secret bytea NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (game, id)
);

-- An event and its deliveries are committed together, whichever statement adds it.
CREATE FUNCTION leaderboard.queue_deliveries() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO leaderboard.jobs (game, kind, subject, payload)
    SELECT game, 'webhook', id, json_build_object('event', NEW.id, 'type', NEW.type)
    FROM leaderboard.webhooks WHERE game = NEW.game AND (types IS NULL OR NEW.type = ANY(types));
    RETURN NULL;
END
$$;

CREATE TRIGGER queue_deliveries AFTER INSERT ON leaderboard.events
FOR EACH ROW EXECUTE FUNCTION leaderboard.queue_deliveries();
