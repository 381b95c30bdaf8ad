# What nearly every program needs to start, and nothing that is anyone's own.
version: 1
name: base
extends: core

exec:
  allow:
    # On most hosts the first five are links into /usr.
    - /bin
    - /sbin
    - /lib
    - /lib32
    - /lib64
    - /usr
    # Nearly every job runs a file that it has just written.
    - $HOME
    - /tmp
    - /var/tmp
    - /dev/shm
