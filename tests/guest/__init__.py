"""Runs commands and test suites in throwaway QEMU guests, on Debian's kernels."""
