"""From a study's results to its report, and a verdict on each claim."""
