"""Replicas behind HAProxy, the sandboxes behind them, and the load that judges them."""
