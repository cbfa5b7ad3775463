"""Which arm to adopt: the rule, its main weakness, and both in words."""
