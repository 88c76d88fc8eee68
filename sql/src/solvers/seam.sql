-- Where a group's lists meet the solvers. const.register replaces this one macro, to send them to
-- the compiled solvers of the Python package.
CREATE MACRO _solve(verb, linked, loss, ys, ws, cs, k) AS
  _solve_in_sql(verb, linked, loss, ys, ws, cs, k);
