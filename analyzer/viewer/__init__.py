"""`memtoll view`: a store in the browser. It reads the store, and neither locks it nor writes to it."""
