/* Keeps a long-lived process from holding on to memory that it has finished with. */
#pragma once

/* Returns the heap's free pages to the kernel. */
void resident_trim_heap(void);
/* The same, and unmaps code and constants. Those that are needed again come back by themselves. */
void resident_shed_start_up(void);
