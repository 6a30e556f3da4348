"""Clients and sandboxes in one thread, lean enough for a million checked exchanges."""
