-- What const.register puts in the place of _solve, in solvers/solve.sql.
--
-- `solver_udf` stands for the function of polars_const/macros/solver_udf.py. It takes one value of
-- each parameter, so a parameter that is a grouping column stays in SQL.

CREATE MACRO _solve_case
  (constant STRUCT(yes TEXT), verb, linked, loss, targets, weights, offsets, params) AS solver_udf(
    {verb: verb, loss: loss, params: _as_doubles(params), q_list: _q_list(params['q'])},
    targets, weights, offsets),
  (constant, verb, linked, loss, targets, weights, offsets, params) AS
    _solve_in_sql(verb, linked, loss, targets, weights, offsets, params);

CREATE MACRO _solve(verb, linked, loss, targets, weights, offsets, params) AS _solve_case(
  _yes_or_no(_is_constant(params)), verb, linked, loss, targets, weights, offsets, params);
