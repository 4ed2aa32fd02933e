"""Computes and verifies the hash chain."""
