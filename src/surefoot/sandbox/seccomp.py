"""The guard on system calls. It lists what is allowed, so what a later kernel adds is denied."""

import errno
import fcntl
import os
import socket
import sys
import termios
from pathlib import Path

import pyseccomp  # type: ignore[import-untyped]
from pyseccomp import ALLOW, EQ, ERRNO, MASKED_EQ, NE, Arg

from surefoot.sandbox.code import Readable

assert sys.platform == "linux"

# Which paths the calls on files may touch is for Landlock to say.
_ALLOWED = """
    access chdir close close_range creat dup dup2 dup3 faccessat faccessat2 fadvise64 fchdir fcntl fdatasync flock fstat
    fstatfs fsync ftruncate getcwd getdents getdents64 lseek lstat mkdir mkdirat newfstatat open openat pread64 preadv
    preadv2 pwrite64 pwritev pwritev2 read readlink readlinkat readv rename renameat renameat2 rmdir sendfile
    copy_file_range stat statfs statx umask unlink unlinkat write writev

    brk get_mempolicy madvise mbind membarrier mmap mprotect mremap msync munmap

    epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 pipe pipe2 poll ppoll
    pselect6 select getpeername getsockname getsockopt recvfrom recvmsg sendto shutdown

    alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday nanosleep pause setitimer time times
    kill tgkill tkill restart_syscall rt_sigaction rt_sigpending rt_sigprocmask rt_sigreturn rt_sigsuspend
    rt_sigtimedwait sigaltstack

    arch_prctl clone exit exit_group futex prctl rseq sched_get_priority_max sched_get_priority_min sched_getaffinity
    sched_getparam sched_getscheduler sched_yield set_robust_list set_tid_address setpgid wait4 waitid

    getcpu getegid geteuid getgid getgroups getpgrp getpid getppid getpriority getrandom getresgid getresuid getrlimit
    getrusage gettid getuid sysinfo uname

    landlock_add_rule landlock_create_ruleset landlock_restrict_self seccomp
"""
# Any other call fails as if the kernel lacked it, which makes libc try an older one. These say what really happened.
_REFUSED = """
    accept accept4 bind connect listen socket
    execve execveat fork vfork ptrace setns setsid unshare
    chmod chown fchmod fchmodat fchown fchownat lchown link linkat mknod mknodat symlink symlinkat truncate utimensat
"""
_IOCTLS = (termios.FIOCLEX, termios.FIONBIO, termios.FIONCLEX, termios.FIONREAD, termios.TCGETS, termios.TIOCGWINSZ)

_DENY = ERRNO(errno.EPERM)
_INT = 0xFFFFFFFF  # the kernel ignores the upper half of an int, so a rule that denies must do so too
_CLONE_THREAD = 0x10000
_F_SETOWN_EX = 15
_PR_SET_PDEATHSIG = 1
_SOCKET_TYPE = 0xF


class Guard:
    def confine(self, readable: Readable, root: Path) -> None:
        allowed = _filter(ERRNO(errno.ENOSYS))
        for name in _ALLOWED.split():
            _add(allowed, ALLOW, name)
        for name in _REFUSED.split():
            _add(allowed, _DENY, name)
        for request in _IOCTLS:
            _add(allowed, ALLOW, "ioctl", Arg(1, EQ, request))
        for name in ("prlimit64", "sched_setaffinity"):
            _add(allowed, ALLOW, name, Arg(0, EQ, 0))
        # asyncio needs a pair. A datagram pair could send to any listener.
        stream = Arg(1, MASKED_EQ, _SOCKET_TYPE, socket.SOCK_STREAM)
        _add(allowed, ALLOW, "socketpair", Arg(0, EQ, socket.AF_UNIX), stream)
        allowed.load()

        exceptions = _filter(ALLOW)
        for command in (fcntl.F_SETOWN, _F_SETOWN_EX, fcntl.F_SETLEASE):  # these signal or stall other processes
            _add(exceptions, _DENY, "fcntl", Arg(1, MASKED_EQ, _INT, command))
        for mode in (os.O_RDONLY, os.O_ACCMODE):  # before Linux 6.2, Landlock lets these empty a file
            for name, flags in (("open", 1), ("openat", 2)):
                _add(exceptions, _DENY, name, Arg(flags, MASKED_EQ, os.O_ACCMODE | os.O_TRUNC, mode | os.O_TRUNC))
        exceptions.load()

    def isolate(self) -> None:
        """Take away what only the template needs, so that the child stays one process that can be killed."""
        exceptions = _filter(ALLOW)
        _add(exceptions, _DENY, "clone", Arg(0, MASKED_EQ, _CLONE_THREAD, 0))
        _add(exceptions, _DENY, "setpgid")
        _add(exceptions, _DENY, "prctl", Arg(0, MASKED_EQ, _INT, _PR_SET_PDEATHSIG))
        for name in ("kill", "tgkill", "tkill"):
            _add(exceptions, _DENY, name, Arg(0, NE, os.getpid()))
        exceptions.load()

    def narrow(self, folder: Path) -> None:
        pass


def _filter(default: int) -> pyseccomp.SyscallFilter:
    rules = pyseccomp.SyscallFilter(default)
    rules.set_attr(pyseccomp.Attr.CTL_TSYNC, 1)
    rules.set_attr(pyseccomp.Attr.ACT_BADARCH, pyseccomp.KILL_PROCESS)
    return rules


def _add(rules: pyseccomp.SyscallFilter, action: int, name: str, *conditions: Arg) -> None:
    number = pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, name)
    if number >= 0:  # otherwise this architecture lacks it, or this libseccomp is older than it
        rules.add_rule(action, number, *conditions)
