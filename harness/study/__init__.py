"""Studies: one file, from pre-registration to a receipt that anyone can verify."""
