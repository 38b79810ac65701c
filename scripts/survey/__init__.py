"""Runs a folder of built programs natively, under gputally and under compute-sanitizer, and tabulates the results."""
