-- Where a group's lists meet the solvers. const.register replaces this one file, to send them to
-- the compiled solvers of the Python package.
CREATE MACRO _const_solve(verb, linked, loss, ys, ws, cs, k) AS
  _const_solve_in_sql(verb, linked, loss, ys, ws, cs, k);
