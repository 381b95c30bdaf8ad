"""Carries out operations for the tests, in a sandbox or outside one.

A request is a line of JSON with Python `code`, which runs in a child of its own. The answer gives
the errno that it ended with, and whatever it left in `result`. Descriptors 0 and 1 carry these
lines, so the child gets /dev/null in their place.

The child, and any that it leaves unreaped, stay zombies until the next request, so that the test
can find the host's numbers for them.
"""

import ctypes
import errno
import fcntl
import json
import mmap
import os
import select
import signal
import socket
import stat
import struct
import subprocess
import sys
import threading
import time
import traceback

MODULES = (ctypes, errno, fcntl, mmap, os, select, signal, socket, stat, struct, subprocess, sys,
           threading, time)
PR_SET_CHILD_SUBREAPER = 36
libc = ctypes.CDLL(None, use_errno=True)
libc.syscall.restype = ctypes.c_long


def checked(value):
    if value < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return value


def syscall(number, *args):
    args = [os.fsencode(arg) if isinstance(arg, str) else arg for arg in args]
    args = [ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args]
    return checked(libc.syscall(number, *args))


def attempt(request):
    names = {module.__name__: module for module in MODULES}
    names.update(request["values"], libc=libc, checked=checked, syscall=syscall, result=None)
    try:
        exec(request["code"], names)
    except OSError as error:
        return {"errno": error.errno or errno.ETIMEDOUT, "result": names["result"]}
    except BaseException:
        return {"crash": traceback.format_exc()}
    return {"errno": 0, "result": names["result"]}


def serve(request, null):
    while True:
        try:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                break
        except ChildProcessError:
            break
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        os.dup2(null, 0)
        os.dup2(null, 1)
        signal.alarm(request["seconds"])
        os.write(writer, json.dumps(attempt(request)).encode() + b"\n")
        os._exit(0)
    os.close(writer)
    with open(reader) as answers:
        line = answers.readline()
    status = os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    # A refused open that the tests wait for: events are logged in order.
    try:
        os.open(request["mark"], os.O_WRONLY | os.O_CREAT)
    except OSError:
        pass
    return {"pid": child, **(json.loads(line) if line else {"crash": f"wait status {status}"})}


def main():
    null = os.open("/dev/null", os.O_RDWR)
    if os.getppid() == 1:
        libc.prctl(PR_SET_CHILD_SUBREAPER, 1)
    for line in sys.stdin:
        print(json.dumps(serve(json.loads(line), null)), flush=True)


main()
