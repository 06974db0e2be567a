"""Quartz crontabs: parse, next times, describe."""
