"""The pages that only look, one to a module."""

from surefoot.web.dashboard.pages import activity, attention, job, jobs, overview, schedules, tasks

PAGES = (
    overview,
    attention,
    jobs,
    job,
    tasks,
    schedules,
    activity,
)
