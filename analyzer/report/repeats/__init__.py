"""Tasks that were run in several orders, or against several builds of a memory."""
