/* Readiness and signs of life, for systemd. */
#pragma once

/* Does nothing unless systemd has asked for them. */
void notify_manager(const char *state);
