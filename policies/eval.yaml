# The default: the working directory in full, no network, and no credentials.
version: 1
name: eval
extends: [base, no-credentials]

exec:
  allow: [$WORKDIR]

files:
  write: [$WORKDIR]
