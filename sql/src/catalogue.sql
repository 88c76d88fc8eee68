-- The losses and their parameters.

CREATE MACRO const_version() AS '0.4.0';

COMMENT ON MACRO const_version IS 'The release of polars_const that these macros belong to.';

-- The table is text because a call looks it up many times while it is planned, and one string binds
-- far faster than a list of structs. A question mark makes a parameter optional. The domain "real"
-- marks a loss of y - c alone, which also takes times. "score" is how rows make a score.
CREATE MACRO _catalogue() AS
--name and aliases       |takes|domain  |solver   |score  |link       |best
'
[mse][squared_error][l2] |     |real    |mean     |mean   |identity   |mean
[rmse]                   |     |real    |mean     |root   |identity   |mean
[mae][absolute_error][l1]|     |real    |quantile |mean   |identity   |median
[pinball][quantile][mwae]|q    |real    |quantile |mean   |identity   |quantile
[max_error]              |     |real    |range    |max    |identity   |midrange
[lp]                     |p,q? |real    |lp       |norm   |identity   |by search
[expectile]              |q    |real    |expectile|mean   |identity   |expectile
[huber]                  |delta|real    |smooth   |mean   |identity   |by search
[pseudo_huber]           |delta|real    |smooth   |mean   |identity   |by search
[fair]                   |delta|real    |smooth   |mean   |identity   |by search
[log_cosh]               |     |real    |smooth   |mean   |identity   |by search
[trimmed]                |trim |real    |trimmed  |trimmed|identity   |trimmed mean
[winsorized]             |trim |real    |trimmed  |trimmed|identity   |winsorized mean
[mape]                   |     |nonzero |relative |mean   |identity   |median weighted by 1/|y|
[msle]                   |     |log1p   |log_mean |mean   |           |mean on the log1p scale
[poisson]                |     |deviance|mean     |mean   |log        |mean
[gamma]                  |     |deviance|mean     |mean   |log        |mean
[tweedie]                |power|deviance|mean     |mean   |log        |mean
[log_loss]               |     |fraction|mean     |mean   |logit      |share of positives
[brier]                  |     |fraction|mean     |mean   |           |share of positives
[exponential]            |     |fraction|mean     |mean   |half_logit |share of positives
[zero_one]               |     |label   |mode     |miss   |           |mode
[accuracy]               |     |label   |mode     |miss   |           |mode
[cross_entropy]          |     |shares  |shares   |shares |centred_log|class shares
[gini]                   |     |shares  |shares   |shares |           |class shares
[cost]                   |costs|costs   |cost     |cost   |           |cheapest label';

-- A field of the loss's line, counted from 1; NULL for an unknown loss.
CREATE MACRO _catalogue_field(loss, number) AS rtrim(
  string_split(string_split(_catalogue(), lower('[' || loss || ']'))[2], '|')[number]);

-- The first name on that line.
CREATE MACRO _loss_name(loss) AS regexp_extract(
  regexp_extract(_catalogue(), '.*' || regexp_escape(lower('[' || loss || ']'))), '\w+');

CREATE MACRO _takes(loss) AS _catalogue_field(loss, 2);
CREATE MACRO _domain(loss) AS _catalogue_field(loss, 3);
CREATE MACRO _solver(loss) AS _catalogue_field(loss, 4);
CREATE MACRO _scoring(loss) AS _catalogue_field(loss, 5);
CREATE MACRO _link(loss) AS _catalogue_field(loss, 6);

CREATE MACRO _is_label_loss(loss) AS
  _domain(loss) IN ('label', 'shares', 'costs');

CREATE MACRO const_losses() AS TABLE
  SELECT
    names[1] AS name,
    names[2:] AS aliases,
    regexp_extract_all(_takes(names[1]), '\w+') AS parameters,
    array_to_string(string_split(line, '|')[7:], '|') AS best,
    nullif(_link(names[1]), '') AS link
  FROM (
    SELECT line, regexp_extract_all(line, '\[(\w+)', 1) AS names
    FROM unnest(string_split(_catalogue(), chr(10))[2:]) AS lines(line));

COMMENT ON MACRO TABLE const_losses IS
  'The catalogue: a row per loss, with its aliases, parameters, best constant and link.';

-- A parameter is named in the public signatures, and in the next two macros.

-- The parameters as the solvers of numbers take them.
CREATE MACRO _double_parameters(k) AS
  TRY_CAST(k AS STRUCT(q DOUBLE, p DOUBLE, delta DOUBLE, "trim" DOUBLE, power DOUBLE));

-- (name, value, whether it is valid, the rule). NaN sorts above infinity.
CREATE MACRO _parameter_rules(k, x) AS [
  ('q', k['q']::TEXT, x['q'] BETWEEN 0 AND 1, 'in [0, 1]'),
  ('p', k['p']::TEXT, x['p'] BETWEEN 1 AND 'inf', '>= 1'),
  ('delta', k['delta']::TEXT, x['delta'] > 0 AND x['delta'] < 'inf', 'finite and > 0'),
  ('trim', k['trim']::TEXT, x['trim'] >= 0 AND x['trim'] < 0.5, 'in [0, 0.5)'),
  ('power', k['power']::TEXT, x['power'] >= 1 AND x['power'] < 'inf', 'finite and >= 1'),
  ('costs', k['costs']::TEXT, true, 'as costs[actual][predicted]')
];

-- q as a list, whether it is one level or several.
CREATE MACRO _q_list(q) AS
  CASE WHEN _is_list(q) THEN TRY_CAST(q AS DOUBLE[]) ELSE [TRY_CAST(q AS DOUBLE)] END;

CREATE MACRO _deviance_power(loss, k) AS
  CASE lower(loss) WHEN 'poisson' THEN 1 WHEN 'gamma' THEN 2 ELSE k['power'] END;
