"""Reads the logs of coding agents. docs/logs.md specifies how their records become messages."""
