/* The log worker's main file: its start, the agent's orders, and what it does each second. */
#pragma once

/* Returns the exit status. */
int log_worker_main(void);
