"""What the black-box tests stand on: processes, certificates and scriptable HTTP peers."""
