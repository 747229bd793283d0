-- The views over a store. Name the store first: SET VARIABLE store = '.oloproof';

CREATE TYPE IF NOT EXISTS record_imports AS STRUCT(
    run_id VARCHAR, name VARCHAR, tool VARCHAR, cases BIGINT, tags MAP(VARCHAR, VARCHAR), "columns" VARCHAR[],
    criteria STRUCT(
        criterion VARCHAR, kind VARCHAR, score_min DOUBLE, score_max DOUBLE, judge VARCHAR, judge_version VARCHAR,
        evaluator_id VARCHAR, mean DOUBLE, observed BIGINT, missing BIGINT,
        trials BIGINT, missing_trials BIGINT, flaky BIGINT, unit VARCHAR, direction VARCHAR, "groups" BIGINT
    )[]
)[];
CREATE TYPE IF NOT EXISTS record_comparisons AS STRUCT(
    baseline VARCHAR, candidate VARCHAR, criterion VARCHAR, estimate DOUBLE, lower DOUBLE, upper DOUBLE,
    paired BIGINT, missing BIGINT, excluded BIGINT, confidence_level DOUBLE, missing_trials BIGINT, "groups" BIGINT
)[];
CREATE TYPE IF NOT EXISTS record_decisions AS STRUCT(
    run_id VARCHAR, baseline VARCHAR, rule VARCHAR, metric VARCHAR, kind VARCHAR, state VARCHAR,
    reasons VARCHAR[], gate VARCHAR
)[];

-- One row per command that imported, compared or gated. Here and below, the branch with no rows gives
-- the columns when there are no files.
CREATE OR REPLACE VIEW records AS
SELECT "at", imports, comparisons, decisions FROM (
    SELECT NULL::TIMESTAMP AS "at", NULL::record_imports AS imports, NULL::record_comparisons AS comparisons,
        NULL::record_decisions AS decisions
    WHERE false
    UNION ALL BY NAME
    SELECT * FROM read_json(
        getvariable('store') || '/records/*.json',
        allow_empty = true, format = 'newline_delimited', hive_partitioning = false,
        columns = {
            'at': 'TIMESTAMP', 'imports': 'record_imports', 'comparisons': 'record_comparisons',
            'decisions': 'record_decisions'
        }
    )
);

-- A removed run does not count in the records of these times, nor in these label sheets. With an import_number, only
-- that import of the record is removed.
CREATE OR REPLACE VIEW removals AS
SELECT run_id, records, sheets, import_number FROM (
    SELECT NULL::VARCHAR AS run_id, NULL::TIMESTAMP[] AS records, NULL::VARCHAR[] AS sheets,
        NULL::BIGINT AS import_number
    WHERE false
    UNION ALL BY NAME
    SELECT * FROM read_json(
        getvariable('store') || '/removals/*.json',
        allow_empty = true, format = 'newline_delimited', hive_partitioning = false,
        columns = {'run_id': 'VARCHAR', 'records': 'TIMESTAMP[]', 'sheets': 'VARCHAR[]', 'import_number': 'BIGINT'}
    )
);

CREATE OR REPLACE VIEW removed AS
SELECT run_id, unnest(records) AS "at" FROM removals WHERE import_number IS NULL;

CREATE OR REPLACE VIEW removed_imports AS
SELECT run_id, unnest(records) + to_microseconds(import_number) AS imported_at FROM removals;

-- The files of one command are a microsecond apart, so that imported_at keeps their order.
CREATE OR REPLACE VIEW imports AS
SELECT * EXCLUDE ("at") FROM (
    SELECT unnest(imports, max_depth := 2), "at",
        "at" + to_microseconds(generate_subscripts(imports, 1)) AS imported_at
    FROM records
)
ANTI JOIN removed USING (run_id, "at")
ANTI JOIN removed_imports USING (run_id, imported_at);

CREATE OR REPLACE VIEW newest_imports AS
SELECT * FROM imports QUALIFY row_number() OVER (PARTITION BY run_id ORDER BY imported_at DESC) = 1;

CREATE OR REPLACE VIEW runs AS
SELECT run_id, name, tool, imported_at, cases FROM newest_imports;

CREATE OR REPLACE VIEW criteria AS
SELECT * REPLACE (
    coalesce(trials, 1) AS trials, coalesce(missing_trials, missing) AS missing_trials, coalesce(flaky, 0) AS flaky
)
FROM (SELECT run_id, unnest(criteria, max_depth := 2) FROM newest_imports);

CREATE OR REPLACE VIEW comparisons AS
SELECT * FROM (SELECT unnest(comparisons, max_depth := 2), "at" AS compared_at FROM records)
ANTI JOIN removed ON compared_at = "at" AND run_id IN (baseline, candidate)
QUALIFY row_number() OVER (PARTITION BY baseline, candidate, criterion ORDER BY compared_at DESC) = 1;

CREATE OR REPLACE VIEW decisions AS
SELECT * FROM (SELECT unnest(decisions, max_depth := 2), "at" AS decided_at FROM records) AS decided
ANTI JOIN removed ON decided_at = "at" AND decided.run_id = removed.run_id;

-- A run's files count once it is on record.
CREATE OR REPLACE VIEW scores AS
SELECT run_id, case_id, criterion, value FROM (
    SELECT NULL::VARCHAR AS run_id, NULL::VARCHAR AS case_id, NULL::VARCHAR AS criterion, NULL::DOUBLE AS value
    WHERE false
    UNION ALL BY NAME
    SELECT * FROM read_parquet(
        getvariable('store') || '/scores/*/*.parquet', hive_partitioning = true, allow_empty = true,
        schema = MAP {
            'case_id': {name: 'case_id', type: 'VARCHAR', default_value: NULL},
            'criterion': {name: 'criterion', type: 'VARCHAR', default_value: NULL},
            'value': {name: 'value', type: 'DOUBLE', default_value: NULL}
        }
    )
)
WHERE run_id IN (SELECT run_id FROM imports);

-- A row of scores/ is a trial itself, unless it has the count of the trials that it averages.
CREATE OR REPLACE VIEW trial_details AS
SELECT * EXCLUDE (trials) FROM (
    SELECT NULL::VARCHAR AS run_id, NULL::VARCHAR AS case_id, NULL::VARCHAR AS criterion, NULL::VARCHAR AS trial,
        NULL::DOUBLE AS value, NULL::INTEGER AS trials, NULL::VARCHAR AS predicted, NULL::VARCHAR AS longer
    WHERE false
    UNION ALL BY NAME
    SELECT * FROM read_parquet(
        [getvariable('store') || '/scores/*/*.parquet', getvariable('store') || '/trials/*/*.parquet'],
        hive_partitioning = true, allow_empty = true,
        schema = MAP {
            'case_id': {name: 'case_id', type: 'VARCHAR', default_value: NULL},
            'criterion': {name: 'criterion', type: 'VARCHAR', default_value: NULL},
            'trial': {name: 'trial', type: 'VARCHAR', default_value: NULL},
            'value': {name: 'value', type: 'DOUBLE', default_value: NULL},
            'trials': {name: 'trials', type: 'INTEGER', default_value: NULL},
            'predicted': {name: 'predicted', type: 'VARCHAR', default_value: NULL},
            'longer': {name: 'longer', type: 'VARCHAR', default_value: NULL}
        }
    )
)
WHERE trials IS NULL AND run_id IN (SELECT run_id FROM imports);

CREATE OR REPLACE VIEW trials AS SELECT run_id, case_id, criterion, trial, value FROM trial_details;

CREATE OR REPLACE VIEW preferences AS
SELECT run_id, case_id, criterion, trial, value,
    nullif(regexp_extract(trial, '^(baseline|candidate)-first', 1), '') AS shown_first, longer
FROM trial_details SEMI JOIN (FROM criteria WHERE kind = 'preference') USING (run_id, criterion);

-- The files hold slices by position, and an import's columns give their names. An empty cell has no entry.
CREATE OR REPLACE VIEW cases AS
SELECT run_id, case_id, "group", map_from_entries(list_filter(
    list_zip(names, [slice_1, slice_2, slice_3, slice_4, slice_5, slice_6, slice_7, slice_8]),
    lambda entry: entry[2] IS NOT NULL
)) AS slices
FROM (
    SELECT DISTINCT * FROM (
        SELECT NULL::VARCHAR AS run_id, NULL::VARCHAR AS case_id, NULL::VARCHAR AS "group",
            NULL::VARCHAR AS slice_1, NULL::VARCHAR AS slice_2, NULL::VARCHAR AS slice_3, NULL::VARCHAR AS slice_4,
            NULL::VARCHAR AS slice_5, NULL::VARCHAR AS slice_6, NULL::VARCHAR AS slice_7, NULL::VARCHAR AS slice_8
        WHERE false
        UNION ALL BY NAME
        SELECT * FROM read_parquet(
            getvariable('store') || '/scores/*/*.parquet', hive_partitioning = true, allow_empty = true,
            schema = MAP {
                'case_id': {name: 'case_id', type: 'VARCHAR', default_value: NULL},
                'group': {name: 'group', type: 'VARCHAR', default_value: NULL},
                'slice_1': {name: 'slice_1', type: 'VARCHAR', default_value: NULL},
                'slice_2': {name: 'slice_2', type: 'VARCHAR', default_value: NULL},
                'slice_3': {name: 'slice_3', type: 'VARCHAR', default_value: NULL},
                'slice_4': {name: 'slice_4', type: 'VARCHAR', default_value: NULL},
                'slice_5': {name: 'slice_5', type: 'VARCHAR', default_value: NULL},
                'slice_6': {name: 'slice_6', type: 'VARCHAR', default_value: NULL},
                'slice_7': {name: 'slice_7', type: 'VARCHAR', default_value: NULL},
                'slice_8': {name: 'slice_8', type: 'VARCHAR', default_value: NULL}
            }
        )
    )
)
JOIN (
    SELECT run_id, [name[7:] FOR name IN coalesce("columns", []) IF starts_with(name, 'slice_')] AS names
    FROM newest_imports
) USING (run_id);

CREATE OR REPLACE VIEW predictions AS
SELECT run_id, case_id, trial, slices['class'] AS expected, predicted, value
FROM trial_details JOIN cases USING (run_id, case_id)
WHERE criterion = 'accuracy'
    AND run_id IN (SELECT run_id FROM newest_imports WHERE list_contains("columns", 'predicted'));

CREATE OR REPLACE VIEW labels AS
SELECT run_id, case_id, criterion, value, labelled_by, blind, labelled_at, trial, copied_from FROM (
    SELECT NULL::VARCHAR AS run_id, NULL::VARCHAR AS case_id, NULL::VARCHAR AS criterion, NULL::DOUBLE AS value,
        NULL::VARCHAR AS labelled_by, NULL::BOOLEAN AS blind, NULL::TIMESTAMP AS labelled_at, NULL::VARCHAR AS trial,
        NULL::VARCHAR AS copied_from, NULL::VARCHAR AS filename
    WHERE false
    UNION ALL BY NAME
    SELECT * FROM read_parquet(
        getvariable('store') || '/labels/*.parquet', hive_partitioning = false, allow_empty = true, filename = true,
        schema = MAP {
            'run_id': {name: 'run_id', type: 'VARCHAR', default_value: NULL},
            'case_id': {name: 'case_id', type: 'VARCHAR', default_value: NULL},
            'criterion': {name: 'criterion', type: 'VARCHAR', default_value: NULL},
            'value': {name: 'value', type: 'DOUBLE', default_value: NULL},
            'labelled_by': {name: 'labelled_by', type: 'VARCHAR', default_value: NULL},
            'blind': {name: 'blind', type: 'BOOLEAN', default_value: NULL},
            'labelled_at': {name: 'labelled_at', type: 'TIMESTAMP', default_value: NULL},
            'trial': {name: 'trial', type: 'VARCHAR', default_value: NULL},
            'copied_from': {name: 'copied_from', type: 'VARCHAR', default_value: NULL}
        }
    )
) AS labelled
ANTI JOIN removals ON labelled.run_id = removals.run_id AND parse_filename(filename) IN sheets
WHERE value IS NOT NULL
QUALIFY row_number() OVER (
    PARTITION BY run_id, case_id, trial, criterion, labelled_by ORDER BY labelled_at DESC, blind
) = 1;
