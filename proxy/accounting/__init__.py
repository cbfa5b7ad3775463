"""From a recorded call to its tokens and dollars."""
