-- What const.register puts in the place of ../31_seam.sql. `solver_udf` stands for its function,
-- which takes one value of each parameter, so a parameter that is a grouping column stays in SQL.
CREATE MACRO _solve_case(
  constant STRUCT(yes TEXT), verb, linked, loss, ys, ws, cs, k
) AS solver_udf(verb, loss, _double_parameters(k), _q_list(k['q']), ys, ws, cs),
  (constant, verb, linked, loss, ys, ws, cs, k) AS
    _solve_in_sql(verb, linked, loss, ys, ws, cs, k);

CREATE MACRO _solve(verb, linked, loss, ys, ws, cs, k) AS _solve_case(
  _yes_or_no(_is_constant(k)), verb, linked, loss, ys, ws, cs, k);
