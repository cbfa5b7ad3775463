-- One row per task whose calls count in no cell. A study shadows this with the scored tasks that its plan lacks.
CREATE VIEW step_left_out_tasks AS
SELECT NULL::VARCHAR AS task WHERE false;
