# Node.js and npm, in the working directory. npm's cache is in the private $HOME.
# For a Node.js under your home, extend this with, say, exec.allow: $USER_HOME/.nvm/versions
version: 1
name: node
extends: eval

vars:
  # Name your own with --var. No name under .invalid exists, so until then nothing is in reach.
  NODE_INDEX: node-index.invalid

network:
  allow: ["$NODE_INDEX:443"]

env:
  keep: [NODE_ENV, NODE_PATH]
  set:
    # With any of these on, an offline install calls the registry.
    NPM_CONFIG_AUDIT: "false"
    NPM_CONFIG_FUND: "false"
    NPM_CONFIG_UPDATE_NOTIFIER: "false"
