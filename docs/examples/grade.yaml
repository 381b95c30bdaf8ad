# A submission may read its own folder and run Python. It has a private /tmp, and no network.
version: 1
extends: [core, no-credentials]

exec:
  allow: [/usr/bin/python3]

files:
  read: [$WORKDIR]

vars: {TIMEOUT: 10s}
limits: {memory: 256M, pids: 32, tmp: 16M, timeout: $TIMEOUT}
