"""The worker, which is three kinds of process.

    supervisor   talks to the database and watches the clock; never imports the app
      keeper     forks runners, and kills them if the supervisor dies
        runner   imports the app and runs its tasks

`protocol` is all that they share.
"""
