# git, in the working directory. Your own ~/.gitconfig, keys and tokens stay out of reach, so a
# commit takes its author from the environment.
# To clone a repository on this host, extend this with, say, files.read: /srv/git/project.git
version: 1
name: git
extends: eval

vars:
  # Name your own with --var. No name under .invalid exists, so until then nothing is in reach.
  GIT_HOST: git-host.invalid

network:
  allow: ["$GIT_HOST:443"]

env:
  keep: ["GIT_AUTHOR_*", "GIT_COMMITTER_*"]
  set:
    GIT_TERMINAL_PROMPT: "0"  # fail rather than wait for a password
