"""The pieces that output is made of: paragraphs, tables, and numbers as people read them."""
