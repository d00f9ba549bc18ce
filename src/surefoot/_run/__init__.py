"""One run of a job, as the code inside it sees it: its context and its durable calls."""
