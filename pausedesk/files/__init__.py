"""Reads payments and refund requests from files as people save them."""
