"""Quartz crontabs: parse, next times, describe."""

from datastation.schedule.schedule import Schedule, Standing

__all__ = ["Schedule", "Standing"]
