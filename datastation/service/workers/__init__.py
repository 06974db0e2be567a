"""Runs on other machines, through Celery on Redis. The broker only says "look at this run"."""
