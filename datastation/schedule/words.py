"""A crontab in words, and what in it may surprise its author."""

from datastation.schedule.crontab import Crontab


def describe(crontab: Crontab) -> str:
    from cron_descriptor import Options, get_description

    options = Options()
    options.day_of_week_start_index_zero = False
    options.use_24hour_time_format = True
    options.locale_code = "en_US"
    return str(get_description(" ".join(crontab.fields), options))


def surprises(crontab: Crontab) -> list[str]:
    return []
