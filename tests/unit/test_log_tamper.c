/* Seeded changes to a signed log, by someone with no key. Each is caught, at the right record. */
#include <errno.h>
#include <string.h>

#include "tests/unit/log_support.h"

#define RECORDS 120
#define ROUNDS 100
#define SEGMENT_LIMIT 40

static struct error err;
static unsigned seed;

struct piece {
	uint64_t segment, seq; /* seq is 0 unless it is a record */
	Bailiff__Frame__KindCase kind;
	uint8_t *bytes;
	size_t size;
	size_t flip; /* 1 + the bit of the finished frame to invert, or 0 */
};

struct pieces {
	struct piece *items;
	size_t count, capacity;
};

static struct pieces original, changed;
static uint64_t segments;

static size_t below(size_t limit)
{
	return rand_r(&seed) % limit;
}

static void keep_frame(const struct segment *segment)
{
	const Bailiff__Frame *frame = segment->frame;
	struct piece piece = { segment->number, segment->event ? segment->event->seq : 0,
			       .kind = frame->kind_case };

	if (piece.kind == BAILIFF__FRAME__KIND_HEADER) {
		piece.bytes = xcalloc(bailiff__segment_header__get_packed_size(frame->header), 1);
		piece.size = bailiff__segment_header__pack(frame->header, piece.bytes);
	} else {
		ProtobufCBinaryData content = segment->event ? frame->event : frame->checkpoint;

		piece.bytes = xmemdup(content.data, piece.size = content.len);
	}
	VEC_PUSH(&original, piece);
}

static int write_original(void **state)
{
	AUTO(log_dir_close) struct log_dir dir = LOG_DIR_INIT;
	struct log_writer *writer;

	log_setup(state);
	seed = 6962;
	writer = log_must_open(2000);
	log_put_start(writer, "a");
	for (int i = 1; i < RECORDS; i++) {
		log_put_denials(writer, below(3) ? "a" : "", 1);
		if (!below(6))
			log_sync(writer, &err);
	}
	log_writer_close(writer);
	assert_int_equal(log_dir_open(log_state, &dir, &err), 0);
	for (segments = 0; segment_exists(&dir, segments + 1); segments++) {
		AUTO(segment_close_auto) struct segment *segment = NULL;
		char name[SEGMENT_NAME_SIZE];

		assert_int_equal(segment_open(&dir, segments + 1, &segment, &err), 0);
		do
			keep_frame(segment);
		while (segment_read(segment, &err) == SEGMENT_FRAME);
		unlink(log_path(segment_name(segments + 1, true, name)));
	}
	assert_in_range(segments, 5, SEGMENT_LIMIT - 1);
	return 0;
}

static int forget_original(void **state)
{
	VEC_EACH (piece, &original)
		free(piece->bytes);
	free(original.items);
	free(changed.items);
	return log_teardown(state);
}

static void start_round(void)
{
	changed.count = 0;
	VEC_EACH (piece, &original)
		VEC_PUSH(&changed, *piece);
}

static struct piece *record(uint64_t seq)
{
	struct piece *piece = changed.items;

	while (piece->seq != seq)
		piece++;
	return piece;
}

/* A careful forger numbers the records afresh. Theirs is the first field, of one byte here. */
static void write_changed(bool renumber)
{
	static uint8_t bytes[64 << 10], content[4096];
	uint8_t seq = 0;

	for (uint64_t number = 1; number <= SEGMENT_LIMIT; number++) {
		uint8_t *out = mempcpy(bytes, SEGMENT_MAGIC, SEGMENT_MAGIC_SIZE);
		char name[SEGMENT_NAME_SIZE];

		VEC_EACH (piece, &changed) {
			size_t size;

			if (piece->segment != number)
				continue;
			memcpy(content, piece->bytes, piece->size);
			if (renumber && piece->seq)
				content[1] = ++seq;
			size = frame_put(out, piece->kind, NULL, content, piece->size);
			if (piece->flip)
				out[piece->flip / 8 % size] ^= 1 << piece->flip % 8;
			out += size;
		}
		unlink(log_path(segment_name(number, false, name)));
		if (out > bytes + SEGMENT_MAGIC_SIZE)
			log_spill(name, bytes, out - bytes);
	}
}

static struct log_check expect_caught(bool renumber)
{
	struct log_check check;

	write_changed(renumber);
	assert_int_equal(log_check(NULL, &check, &err), -1);
	assert_int_equal(err.code, EBADMSG);
	return check;
}

/* Checksums and numbers give the very record. Past a forger who mends those, a range is left. */
static void expect_blamed(uint64_t seq, bool careful)
{
	struct log_check check = expect_caught(careful);

	assert_in_range(seq, check.bad_from, check.bad_to);
	assert_true(careful || check.bad_from == check.bad_to);
}

TEST(the_log_as_written_verifies)
{
	struct log_check check;

	start_round();
	write_changed(true);
	check = log_must_verify();
	assert_int_equal(check.last.size, RECORDS);
	assert_true(check.checkpoints > segments);
}

TEST(a_flipped_bit_names_its_record)
{
	for (int round = 0; round < 3 * ROUNDS; round++) {
		uint64_t seq = 1 + below(RECORDS);
		struct log_check check;

		start_round();
		record(seq)->flip = 1 + below(8192);
		check = expect_caught(false);
		assert_int_equal(check.bad_from, seq);
		assert_int_equal(check.bad_to, seq);
	}
}

/* The very last frame aside: its copy in the state directory signs the same. */
TEST(a_flipped_bit_in_any_other_frame_is_caught)
{
	for (size_t index = 0; index + 1 < original.count; index++) {
		for (int round = 0; round < 4 && !original.items[index].seq; round++) {
			start_round();
			changed.items[index].flip = 1 + below(8192);
			expect_caught(false);
		}
	}
}

TEST(a_change_with_a_good_checksum_is_caught)
{
	for (int round = 0; round < ROUNDS; round++) {
		uint64_t seq = 1 + below(RECORDS);
		uint8_t copy[4096];
		struct piece *piece;
		struct log_check check;

		start_round();
		piece = record(seq);
		piece->bytes = memcpy(copy, piece->bytes, piece->size);
		copy[below(piece->size)] ^= 1 + below(255);
		check = expect_caught(false);
		assert_in_range(seq, check.bad_from, check.bad_to);
	}
}

TEST(a_header_that_lies_is_caught)
{
	for (int lie = 0; lie < 4; lie++) {
		Bailiff__SegmentHeader *header;
		struct piece *piece;
		uint8_t bytes[4096];

		start_round();
		for (piece = changed.items; piece->segment < 2;)
			piece++;
		header = bailiff__segment_header__unpack(NULL, piece->size, piece->bytes);
		header->frontier[0].data[0] ^= lie == 0;
		header->live[0]->totals->denied -= lie == 1;
		header->previous->started[0][0] ^= lie == 2;
		header->previous->latest -= lie == 3;
		piece->size = bailiff__segment_header__pack(header, piece->bytes = bytes);
		bailiff__segment_header__free_unpacked(header, NULL);
		expect_caught(false);
	}
}

TEST(a_removed_record_is_caught)
{
	for (uint64_t seq = 1; seq <= RECORDS; seq++) {
		bool last_signed;

		start_round();
		/* Removing the last before a checkpoint leaves no gap, as if with care. */
		last_signed = !record(seq)[1].seq;
		record(seq)->segment = 0;
		expect_blamed(seq, seq % 2 || last_signed);
	}
}

TEST(a_repeated_record_is_caught)
{
	for (uint64_t seq = 1; seq <= RECORDS; seq++) {
		struct piece *piece;

		start_round();
		VEC_PUSH(&changed, original.items[0]);
		piece = record(seq);
		memmove(piece + 1, piece,
			(changed.items + changed.count - 1 - piece) * sizeof(*piece));
		expect_blamed(seq + 1, seq % 2);
	}
}

TEST(reordered_records_are_caught)
{
	for (int round = 0; round < ROUNDS; round++) {
		uint64_t first = 1 + below(RECORDS - 1),
			 second = first + 1 + below(RECORDS - first);
		struct piece *one, *other, held;

		start_round();
		one = record(first);
		other = record(second);
		held = *one;
		one->bytes = other->bytes;
		one->size = other->size;
		other->bytes = held.bytes;
		other->size = held.size;
		expect_blamed(first, round % 2);
	}
}

TEST(removed_segments_are_caught)
{
	for (uint64_t first = 1; first <= segments; first++) {
		for (uint64_t last = first; last <= segments; last++) {
			start_round();
			VEC_EACH (piece, &changed)
				if (piece->segment >= first && piece->segment <= last)
					piece->segment = 0;
			expect_caught(false);
		}
	}
}

TEST(reordered_and_repeated_segments_are_caught)
{
	for (uint64_t one = 1; one <= segments; one++) {
		for (uint64_t other = one + 1; other <= segments; other++) {
			start_round();
			VEC_EACH (piece, &changed)
				if (piece->segment == one || piece->segment == other)
					piece->segment = one + other - piece->segment;
			expect_caught(other % 2);
		}
		start_round();
		VEC_EACH (piece, &original) {
			if (piece->segment != one)
				continue;
			VEC_PUSH(&changed, *piece);
			changed.items[changed.count - 1].segment = segments + 1;
		}
		expect_caught(false);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_log_as_written_verifies),
		cmocka_unit_test(a_flipped_bit_names_its_record),
		cmocka_unit_test(a_flipped_bit_in_any_other_frame_is_caught),
		cmocka_unit_test(a_change_with_a_good_checksum_is_caught),
		cmocka_unit_test(a_header_that_lies_is_caught),
		cmocka_unit_test(a_removed_record_is_caught),
		cmocka_unit_test(a_repeated_record_is_caught),
		cmocka_unit_test(reordered_records_are_caught),
		cmocka_unit_test(removed_segments_are_caught),
		cmocka_unit_test(reordered_and_repeated_segments_are_caught),
	};

	return cmocka_run_group_tests(tests, write_original, forget_original);
}
