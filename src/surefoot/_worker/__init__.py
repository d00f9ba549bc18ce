"""The worker, which is three kinds of process.

    supervisor    talks to the database and watches the clock; never imports the app
      forkserver  imports the app where that is safe, forks runners, and kills them if the supervisor dies
        runner    runs the app's tasks

`main` starts a worker, and `embedded` starts one inside another program. The supervisor is built on three packages:
`claiming` chooses jobs, `pool` keeps runners alive, and `database` holds the connections and the lease. It shares only
`protocol` and `board` with a runner.
"""
