-- One row per run.
CREATE VIEW runs AS
WITH traffic AS (
    SELECT
        run,
        count(*) AS calls,
        count(*) FILTER (origin = 'miss' AND api <> 'other') AS misses,
        fsum(if(origin = 'upstream', price_usd, 0)) AS spent_usd,
        bool_or(origin = 'upstream' AND billable AND lacks_price) AS cost_unknown,
        bool_or(purpose_source = 'rule') AS rules_matched,
        bool_or(purpose_source IS NULL AND api <> 'other') AS has_untagged
    FROM step_priced_calls
    GROUP BY run
),

scored AS (
    SELECT run, count(DISTINCT (arm, factors, task, trial)) AS outcomes FROM tape_outcomes GROUP BY run
),

only_cell AS (
    SELECT run, any_value(arm) AS arm, any_value(factors) AS factors
    FROM (SELECT run, arm, factors FROM step_call_groups UNION SELECT run, arm, factors FROM tape_outcomes)
    GROUP BY run
    HAVING count(*) = 1
),

escapes AS (
    SELECT run, json_group_object(place, calls) AS uncaptured
    FROM (
        SELECT run, entry.key AS place, sum(entry.value::BIGINT) AS calls
        FROM tape_run_ends, json_each(uncaptured) AS entry
        GROUP BY ALL
    )
    GROUP BY run
),

ends AS (
    SELECT run, arg_max(exit_status, ended_at) AS exit_status FROM tape_run_ends GROUP BY run
)

SELECT
    run,
    r.root,  -- the first run of the lineage that it replays or resumes, else the run itself
    CASE  -- `record`, `replay`, `resume`, `import` or `build`
        WHEN r.builds THEN 'build'
        WHEN r.root <> run THEN if(r.resumes, 'resume', 'replay')
        WHEN t.calls IS NULL AND s.outcomes IS NOT NULL THEN 'import'
        ELSE 'record'
    END AS kind,
    coalesce(r.arm, c.arm) AS arm,  -- as given, else that of its only cell
    CASE WHEN r.arm IS NULL THEN coalesce(c.factors, r.factors) ELSE r.factors END AS factors,
    r.trial,  -- as given
    r.started_at,
    r.upstream,
    r.labels,
    r.uses,  -- the runs that built its memory
    r.version,  -- the release of memtoll that recorded it
    coalesce(t.calls, 0) AS calls,
    coalesce(t.misses, 0) AS misses,
    coalesce(s.outcomes, 0) AS outcomes,
    if(t.calls IS NULL, 0, t.spent_usd) AS spent_usd,
    coalesce(t.cost_unknown, false) AS cost_unknown,  -- spent_usd is only a lower bound
    e.exit_status,  -- of its wrapped command
    coalesce(x.uncaptured, '{}') AS uncaptured,  -- model calls that went round the proxy, by host and path
    r.rules,  -- the text of each rules file in force
    r.has_injection_rules,
    r.has_truncation_rules,
    r.has_purpose_rules AND coalesce(t.has_untagged, false) AND t.rules_matched IS NOT true AS unmatched_rules
FROM step_runs AS r
LEFT JOIN traffic AS t USING (run)
LEFT JOIN scored AS s USING (run)
LEFT JOIN only_cell AS c USING (run)
LEFT JOIN escapes AS x USING (run)
LEFT JOIN ends AS e USING (run);
