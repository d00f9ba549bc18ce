"""Choosing the jobs to claim: whose turn it is, how many to take, and the record of each job that was taken."""
