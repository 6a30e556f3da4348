"""The load generators. Each stops by itself, and fails on any wrong reply."""
