"""Fixes of any receiver, and the text files that hold them."""
