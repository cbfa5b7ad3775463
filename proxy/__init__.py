"""Relay, tag, record and replay model calls. The public module is `memtoll.proxy.tags`."""
