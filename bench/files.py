"""Memory and time for 1 GiB to go into each store and come back. From the repository's root: python -m bench.files"""

import argparse
import hashlib
import os
import resource
import subprocess
import sys
import tempfile
import time

MIB = 1024 * 1024
TARGET_MIB = 50


def peak_mib():
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / MIB
    # Linux's getrusage starts from the parent's peak.
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def measure(url, source):
    from surefoot.files import Files

    idle = peak_mib()
    files = Files(url)
    started = time.perf_counter()
    with open(source, "rb") as stream:
        file = files.put(stream)
    stored = time.perf_counter()
    with files.open(file) as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    finished = time.perf_counter()
    peak = peak_mib()
    files.delete(file)
    assert (digest, file.size) == (file.sha256, os.path.getsize(source))
    print(
        f"{'S3' if url.startswith('s3:') else 'directory':<10} added {peak - idle:5.1f} MiB   peak {peak:5.1f} MiB   "
        f"put {stored - started:4.1f} s   read {finished - stored:4.1f} s"
    )
    return peak - idle < TARGET_MIB


def main(runs):
    from tests.files.minio import BUCKET, minio_server

    passed = True
    with tempfile.TemporaryDirectory() as folder, minio_server() as server:
        source = f"{folder}/source"
        with open(source, "wb") as stream:
            for _ in range(1024):
                stream.write(os.urandom(MIB))
        environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        for url in [f"{folder}/store"] * runs + [f"s3://{BUCKET}"] * runs:
            command = [sys.executable, "-m", "bench.files", "--measure", url, source]
            passed &= subprocess.run(command, env=environment | server.environment).returncode == 0
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    sys.exit(0 if (measure(*arguments.measure) if arguments.measure else main(arguments.runs)) else 1)
