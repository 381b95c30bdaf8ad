# C and C++ with make, in the working directory. `eval` has the compilers and headers in /usr.
# For a toolchain elsewhere, extend this with, say, exec.allow: /opt/cross
version: 1
name: c
extends: eval

env:
  keep: [CC, CXX, CFLAGS, CXXFLAGS, CPPFLAGS, LDFLAGS, PKG_CONFIG_PATH, SOURCE_DATE_EPOCH]
