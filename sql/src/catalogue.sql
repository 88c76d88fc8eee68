-- The losses and their parameters.

CREATE MACRO const_version() AS '0.4.0';

COMMENT ON MACRO const_version IS 'The release of polars_const that these macros belong to.';

-- The table is text because a call looks it up many times while it is planned, and one string binds
-- far faster than a list of structs. Its columns are:
--   takes    the loss's parameters. A question mark makes one optional
--   domain   what y and a prediction may be, as checks/values.sql tests it. "real" marks a loss of
--            the residual alone, which also takes times
--   solver   how the best constant is found: an overload in solvers/solve.sql
--   score    how the rows' losses make a score: an overload in aggregates/score.sql
--   link     the scale on which an intercept adds to an offset, if there is one
--   best     the best constant in words, for const_losses()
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

-- The loss's own name, for any of its aliases: the first name on its line.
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

-- The parameters as the solvers of numbers take them. One that is no number becomes NULL.
CREATE MACRO _as_doubles(params) AS
  TRY_CAST(params AS STRUCT(q DOUBLE, p DOUBLE, delta DOUBLE, "trim" DOUBLE, power DOUBLE));

-- The rule of each parameter. `doubles` is _as_doubles(params). NaN sorts above infinity, so the
-- upper bounds refuse it.
CREATE MACRO _parameter_rules(params, doubles) AS [
  {name: 'q', given: params['q']::TEXT, rule: 'in [0, 1]', holds: doubles['q'] BETWEEN 0 AND 1},
  {name: 'p', given: params['p']::TEXT, rule: '>= 1', holds: doubles['p'] BETWEEN 1 AND 'inf'},
  {name: 'delta', given: params['delta']::TEXT, rule: 'finite and > 0',
    holds: doubles['delta'] > 0 AND doubles['delta'] < 'inf'},
  {name: 'trim', given: params['trim']::TEXT, rule: 'in [0, 0.5)',
    holds: doubles['trim'] >= 0 AND doubles['trim'] < 0.5},
  {name: 'power', given: params['power']::TEXT, rule: 'finite and >= 1',
    holds: doubles['power'] >= 1 AND doubles['power'] < 'inf'},
  {name: 'costs', given: params['costs']::TEXT, rule: 'as costs[actual][predicted]', holds: true}
];

-- q as a list, whether it is one number or several.
CREATE MACRO _q_list(q) AS
  CASE WHEN _is_list(q) THEN TRY_CAST(q AS DOUBLE[]) ELSE [TRY_CAST(q AS DOUBLE)] END;

-- The Poisson and gamma deviances are Tweedie's at the powers 1 and 2.
CREATE MACRO _deviance_power(loss, params) AS
  CASE lower(loss) WHEN 'poisson' THEN 1 WHEN 'gamma' THEN 2 ELSE params['power'] END;

-- The p for which the score of a whole is the p-norm of its parts' scores.
CREATE MACRO _score_power(loss, params) AS CASE _scoring(loss)
  WHEN 'root' THEN 2
  WHEN 'max' THEN 'inf'::DOUBLE
  WHEN 'norm' THEN TRY_CAST(params['p'] AS DOUBLE)
  ELSE 1
END;
