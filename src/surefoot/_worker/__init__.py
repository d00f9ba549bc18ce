"""The worker, which is three kinds of process.

    supervisor   talks to the database and watches the clock; never imports the app
      forkserver     imports the app where that is safe, forks runners, and kills them if the supervisor dies
        runner   runs the app's tasks

`protocol` is all that they share.
"""
