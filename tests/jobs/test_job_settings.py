"""The `[jobs.NAME]` settings."""

import pytest

from wikitool.core.config import parse_settings
from wikitool.core.errors import CommandError
from wikitool.jobs.settings import Job, get_jobs


def test_job_has_default_limits():
    jobs = get_jobs(parse_settings(b'[jobs.nightly]\ncommand = "agent"\nmax_runs_per_day = 2'))
    assert jobs == {"nightly": Job("nightly", "agent", 3600, False, 3, 2, 10)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[jobs.a]\ntimeout_seconds = 5", "line 1: jobs.a needs a command"),
        ('[jobs.a]\ncommand = " "', "jobs.a needs a command"),
        ('[jobs]\ncommand = "x"', "line 2: each job must start with a line such as"),
        ("jobs = 1", "jobs must be a [table]"),
        ('[jobs."a/b"]\ncommand = "x"', "the job name 'a/b' must"),
        ('[jobs.a]\ncommand = "x"\ntimeout_second = 5', "did you mean 'jobs.a.timeout_seconds'"),
        ('[jobs.a]\ncommand = "x"\n[jobs.b]\ncommand = 1', "line 4: jobs.b.command must be a str"),
        ('[jobs.a]\ncommand = "x"\nmax_runs_per_day = 0', "must be between 1 and"),
    ],
)
def test_invalid_job_is_reported(text, expected):
    with pytest.raises(CommandError) as raised:
        parse_settings(text.encode())
    assert expected in raised.value.reason
