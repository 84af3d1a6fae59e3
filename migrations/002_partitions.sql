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
                -- Rows are only added, until the whole day is dropped. Vacuuming them, or sampling
                -- 30,000 pages of each partition, would take a tenth of Postgres's time in a spike.
                EXECUTE format(
                    'CREATE TABLE leaderboard.%1$I PARTITION OF leaderboard.%2$I FOR VALUES IN (%3$s)
                     WITH (autovacuum_vacuum_insert_threshold = -1, autovacuum_analyze_scale_factor = 1);
                     ALTER TABLE leaderboard.%1$I ALTER version SET STATISTICS 1, ALTER game SET STATISTICS 5,
                     ALTER day SET STATISTICS 1, ALTER part SET STATISTICS 1, ALTER shard SET STATISTICS 1,
                     ALTER content SET STATISTICS 0',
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
