/*
 * SQLite, as the index uses it. Every value is bound, and text from a log is bound as a blob, so it
 * is compared as the bytes that it is. After a failure, statements do nothing and give no rows, and
 * db_finish() reports it.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <sqlite3.h>
#include <sys/param.h>
#include <sys/types.h>

#include "base/map.h"

#define DB_FILES 3

struct db {
	char *path;            /* NULL for a temporary one */
	sqlite3 *sqlite;       /* NULL while it is closed */
	ino_t files[DB_FILES]; /* what the path and its two companions led to when it was opened */
	struct map statements; /* of this transaction, by their text */
	int fault;             /* SQLite's code for this transaction's first failure */
	char message[256];
};

struct db_value {
	int type; /* SQLITE_INTEGER, SQLITE_TEXT or SQLITE_BLOB; 0 for NULL */
	int64_t number;
	ProtobufCBinaryData bytes;
};

struct db_values {
	struct db_value *items;
	size_t count, capacity;
};

static inline struct db_value db_number(uint64_t number)
{
	return (struct db_value){ SQLITE_INTEGER, .number = (int64_t)MIN(number, INT64_MAX) };
}

static inline struct db_value db_bytes(ProtobufCBinaryData bytes)
{
	return (struct db_value){ SQLITE_BLOB, .bytes = bytes };
}

static inline struct db_value db_string(const char *text)
{
	return db_bytes((ProtobufCBinaryData){ strlen(text), (uint8_t *)text });
}

/* For a word of bailiff's own, which SQL may compare with a literal. */
static inline struct db_value db_word(const char *word)
{
	return (struct db_value){ SQLITE_TEXT, .bytes = db_string(word).bytes };
}

#define DB_NULL ((struct db_value){ 0 })
#define DB_VALUES(...)                                                                             \
	(&(struct db_values){ .items = (struct db_value[]){ __VA_ARGS__ },                         \
			      .count = COUNT(((struct db_value[]){ __VA_ARGS__ })) })

/*
 * Begins a transaction, first opening the file, or making it anew if it is missing or of another
 * version.
 */
void db_begin(struct db *db, bool writing);
/*
 * Commits, or fails with the first failure since db_begin(). If that shows damage, the file is
 * removed and the code is EAGAIN.
 */
int db_finish(struct db *db, struct error *err);
/* Fails the transaction as damage does. */
void db_condemn(struct db *db, const char *why);
void db_close(struct db *db);

/* The rows are valid until the same text is used again, or the transaction ends. */
sqlite3_stmt *db_rows_with(struct db *db, const char *sql, const struct db_values *values);
bool db_next(struct db *db, sqlite3_stmt *rows);
/* Runs a statement. Returns the first column of its first row, or 0. */
uint64_t db_run_with(struct db *db, const char *sql, const struct db_values *values);
#define db_rows(db, sql, ...) db_rows_with(db, sql, DB_VALUES(__VA_ARGS__))
#define db_run(db, sql, ...) db_run_with(db, sql, DB_VALUES(__VA_ARGS__))
/* As db_run(), but these give the new row's id, and whether any row changed. */
#define db_insert(db, ...)                                                                         \
	(db_run(db, __VA_ARGS__),                                                                  \
	 (db)->fault ? 0 : (uint64_t)sqlite3_last_insert_rowid((db)->sqlite))
#define db_change(db, ...) (db_run(db, __VA_ARGS__), !(db)->fault && sqlite3_changes((db)->sqlite))

static inline uint64_t column_number(sqlite3_stmt *rows, int column)
{
	return sqlite3_column_int64(rows, column);
}

static inline ProtobufCBinaryData column_bytes(sqlite3_stmt *rows, int column)
{
	const void *data = sqlite3_column_blob(rows, column);

	return (ProtobufCBinaryData){ data ? sqlite3_column_bytes(rows, column) : 0,
				      (uint8_t *)(data ?: "") };
}

/* A quick hash that goes on from `hash`, for telling things apart where no one gains by a clash. */
uint64_t hash_on(uint64_t hash, const void *bytes, size_t size);
