"""Looking after a store as a whole: joining stores, removing runs, and verifying what is there."""
