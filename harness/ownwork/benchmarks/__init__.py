"""The standard memory benchmarks as own-work studies: their files, and their templates."""
