-- Makes a day's partitions if they are missing. Create-then-attach does not block writers.
CREATE FUNCTION leaderboard.make_partitions(wanted date) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    parent text;
    child text;
BEGIN
    PERFORM pg_advisory_xact_lock(1818583396, 2);
    FOREACH parent IN ARRAY ARRAY['log', 'idempotency_keys'] LOOP
        child := parent || to_char(wanted, '_YYYYMMDD');
        CONTINUE WHEN EXISTS (
            SELECT FROM pg_class WHERE relname = child AND relnamespace = 'leaderboard'::regnamespace
        );
        EXECUTE format(
            'CREATE TABLE leaderboard.%I (LIKE leaderboard.%I INCLUDING STORAGE) %s',
            child, parent, CASE parent WHEN 'log' THEN 'PARTITION BY LIST (shard)' END
        );
        IF parent = 'log' THEN
            FOR shard IN 0..64 LOOP
                EXECUTE format(
                    'CREATE TABLE leaderboard.%I PARTITION OF leaderboard.%I FOR VALUES IN (%s)',
                    child || CASE shard WHEN 64 THEN '_mixed' ELSE to_char(shard, '"_"FM00') END, child, shard
                );
            END LOOP;
        END IF;
        EXECUTE format(
            'ALTER TABLE leaderboard.%I ATTACH PARTITION leaderboard.%I FOR VALUES FROM (%L) TO (%L)',
            parent, child, wanted, wanted + 1
        );
    END LOOP;
END
$$;
