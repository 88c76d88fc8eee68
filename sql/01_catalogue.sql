-- polars_const for DuckDB: the best constant per group, for any loss.
-- Run these files in name order. Macros that start with an underscore are private.
--
-- Conventions:
--   y, w, c   a row's target, weight and prediction (or offset)
--   ys, ws    a group's targets and shares of weight, as lists; ws is NULL for equal weights
--   param     the loss's parameter besides q: p, delta, trim or power
--   A macro pastes its arguments as text, so `invoke` names a costly value to compute it once.
--   Each macro has its own lambda names, because an inner one would capture a pasted outer one.

-- The catalogue is one string because every call looks it up several times while it is planned,
-- and a string binds far faster than a list of structs. The domain "real" marks a loss of y - c
-- alone, which also takes times. A question mark makes a parameter optional.
CREATE OR REPLACE MACRO _const_catalogue() AS
--names                  |takes |solver   |domain   |link       |best
'
[mse][squared_error][l2] |      |mean     |real     |identity   |mean
[rmse]                   |      |mean     |real     |identity   |mean
[mae][absolute_error][l1]|      |quantile |real     |identity   |median
[pinball][quantile][mwae]|q     |quantile |real     |identity   |quantile
[max_error]              |      |range    |real     |identity   |midrange
[lp]                     |p,q?  |lp       |real     |identity   |by search
[expectile]              |q     |expectile|real     |identity   |expectile
[huber]                  |delta |robust   |real     |identity   |by search
[pseudo_huber]           |delta |robust   |real     |identity   |by search
[fair]                   |delta |robust   |real     |identity   |by search
[log_cosh]               |      |robust   |real     |identity   |by search
[trimmed]                |trim  |trimmed  |real     |identity   |trimmed mean
[winsorized]             |trim  |trimmed  |real     |identity   |winsorized mean
[mape]                   |      |relative |nonzero  |identity   |median weighted by 1/|y|
[msle]                   |      |log_mean |log1p    |           |mean on the log1p scale
[poisson]                |      |mean     |deviance |log        |mean
[gamma]                  |      |mean     |deviance |log        |mean
[tweedie]                |power |mean     |deviance |log        |mean
[log_loss]               |      |mean     |unit     |logit      |share of positives
[brier]                  |      |mean     |unit     |           |share of positives
[exponential]            |      |mean     |unit     |half_logit |share of positives
[zero_one]               |      |mode     |label    |           |mode
[accuracy]               |      |mode     |label    |           |mode
[cross_entropy]          |      |shares   |label    |centred_log|class shares
[gini]                   |      |shares   |label    |           |class shares
[cost]                   |costs |cost     |label    |           |cheapest label';

-- A field of the loss's line, counted from 1; NULL for an unknown loss.
CREATE OR REPLACE MACRO _const_field(loss, field) AS
  rtrim(string_split(string_split(_const_catalogue(), lower('[' || loss || ']'))[2], '|')[field]);

CREATE OR REPLACE MACRO _const_name(loss) AS coalesce(regexp_extract_all(
  regexp_extract(_const_catalogue(), '.*' || regexp_escape(lower('[' || loss || ']'))),
    '\w+')[1], loss);
CREATE OR REPLACE MACRO _const_parameters(loss) AS _const_field(loss, 2);
CREATE OR REPLACE MACRO _const_solver(loss) AS _const_field(loss, 3);
CREATE OR REPLACE MACRO _const_domain(loss) AS _const_field(loss, 4);
CREATE OR REPLACE MACRO _const_link(loss) AS _const_field(loss, 5);

-- Turns the constant 'mean' into a value of type STRUCT(mean TEXT), to choose a macro's overload.
-- DuckDB binds every branch of a CASE but only the chosen overload, so a call plans just its own
-- solver and has that solver's result type. An untyped overload is the default.
-- A field's name cannot be empty, hence the '!'. CREATE MACRO cannot type `word || ''`, and so
-- leaves the binding of every caller until its arguments are known.
CREATE OR REPLACE MACRO _const_on(word) AS regexp_extract('', '()', [greatest(word || '', '!')]);

CREATE OR REPLACE MACRO const_losses() AS TABLE
  SELECT
    names[1] AS name,
    names[2:] AS aliases,
    regexp_extract_all(_const_parameters(names[1]), '\w+') AS parameters,
    regexp_extract(line, '^(?:[^|]*\|){5}(.*)', 1) AS best,
    nullif(_const_link(names[1]), '') AS link
  FROM (
    SELECT line, regexp_extract_all(line, '\[(\w+)', 1) AS names
    FROM unnest(regexp_extract_all(_const_catalogue(), '.+')) AS lines(line));

COMMENT ON MACRO TABLE const_losses IS
  'The catalogue: a row per loss, with its aliases, parameters, best constant and link.';
