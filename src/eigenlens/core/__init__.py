"""Plumbing that every layer stands on: errors, parameter checks, threads, memory and files."""
