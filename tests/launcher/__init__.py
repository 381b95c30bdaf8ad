"""Tests of the guest launcher. They run on the host."""
