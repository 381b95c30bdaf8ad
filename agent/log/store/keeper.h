/*
 * What the writer needs of the state directory. That holds the host's key, so the log worker may
 * not open it: the agent has the keeper of this file, and the worker has one that asks the agent.
 * The keeper trusts none of its arguments.
 */
#pragma once

#include "log/files.h"
#include "log/seal/checkpoint.h"

/* The most that a writer keeps in memory while its disk is full. */
#define WRITE_BUFFER_LIMIT (64 << 20)

struct keeper {
	const char *state_dir;
	/*
	 * Makes the log's directory and the key where there are none. Returns a descriptor of that
	 * directory, which is locked; the code is EWOULDBLOCK if another keeper has it. `*latest`
	 * is the last checkpoint, or NULL, for the caller to free.
	 */
	int (*open)(struct keeper *keeper, char **latest, struct error *err);
	/* Fails if that is no longer where readers look. Sets `*fresh` if it had to be made again.
	 */
	int (*check)(struct keeper *keeper, int *fresh, struct error *err);
	/* Returns the checkpoint, for the caller to free, or NULL. A log may only grow. */
	char *(*sign)(struct keeper *keeper, const char *log_id, uint64_t size,
		      const uint8_t root[HASH_SIZE], struct error *err);
	/* Copies that checkpoint to CHECKPOINT_FILE. */
	int (*publish)(struct keeper *keeper, struct error *err);
	/* Tries to give a part of a segment blocks, which on a full disk only root may still get.
	 */
	void (*allocate)(struct keeper *keeper, struct log_position from, uint64_t size);
	void (*free)(struct keeper *keeper);
};

struct keeper *keeper_new(const char *state_dir);
