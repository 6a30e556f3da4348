"""Runs the real clients, and mocks what they expect behind the gateway."""

from pathlib import Path

HERE = Path(__file__).resolve().parent

# Browsers take *.localhost for a secure context, and Vite accepts it unconfigured.
DOMAIN = "sbx.localhost"
FOREIGN_DOMAIN = "sbx.test"
