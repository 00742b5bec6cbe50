"""The refund graph and its payment providers."""
