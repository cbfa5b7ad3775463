"""The bundled study: an invented invoicing job, generated from a rule table and a seed."""
