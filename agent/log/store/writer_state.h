/* What the files behind writer.h share. */
#pragma once

#include "log/store/compress.h"
#include "log/store/keeper.h"
#include "log/store/recover.h"
#include "log/store/reserve.h"

struct log_note;

struct log_writer {
	struct log_dir dir; /* its descriptor holds the lock */
	struct keeper *keeper;
	struct ledger ledger;
	struct compressor compressor;
	uint64_t segment_bytes;
	int fd;
	uint64_t segment;
	uint64_t written;    /* may end inside a frame, whose rest then starts the buffer */
	uint64_t close_at;   /* the size at which the segment is closed */
	uint64_t first_time; /* of the segment's first record, or 0 */
	uint8_t *buffer;
	size_t used, capacity;

	uint64_t sealed;  /* records that a checkpoint covers */
	bool unpublished; /* the last checkpoint has yet to be copied to CHECKPOINT_FILE */
	bool resumed;
	char *boot_id;
	uint64_t marked; /* `sealed`, as the mark has it; UINT64_MAX while there is none of ours */

	uint64_t reserve_wanted, reserve_left;
	char *alarm;            /* what befell the open segment, until a record tells of it */
	struct error displaced; /* why it cannot be put back; otherwise with no text */

	/* Retention need not look at the files again until one of these is used up. */
	int64_t room;
	uint64_t review_at;
};

void writer_use_segment(struct log_writer *writer, int fd, const struct log_end *end);
/* Moves on to a new segment, which appears with its header and the note `first`, or not at all. */
int writer_start_segment(struct log_writer *writer, uint64_t number, const char *previous_log_id,
			 const struct log_note *first, struct error *err);
/* As log_sync(), but appends nothing, and waits for the checkpoint too. */
int writer_finish_segment(struct log_writer *writer, struct error *err);

/* Puts the open segment back where it belongs, if it is no longer there. */
int writer_mend(struct log_writer *writer, struct error *err);
/* Has the open segment closed if it is shorter than what was written. */
void writer_notice_cut(struct log_writer *writer);

/* reserve_draw(), keeping count. */
bool writer_draw(struct log_writer *writer, int code, uint64_t bytes);
/* The same after a failure to make a small file. */
bool writer_draw_for_file(struct log_writer *writer, int code);

static inline bool writer_is_short(const struct log_writer *writer)
{
	return writer->reserve_left < writer->reserve_wanted;
}
