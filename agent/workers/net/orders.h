/* The network worker's main file: its start, and the agent's orders. */
#pragma once

/* Returns the exit status. */
int net_worker_main(void);
