#include "reports/index/database.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <zlib.h>

#include "reports/index/tables.h"

#define BUSY_MS 10000

static const char *const suffixes[DB_FILES] = { "", "-wal", "-shm" };

uint64_t hash_on(uint64_t hash, const void *bytes, size_t size)
{
	return size ? crc32_z(hash, bytes, size) : hash;
}

static void set_fault(struct db *db, int code, const char *message)
{
	if (db->fault)
		return;
	db->fault = code;
	snprintf(db->message, sizeof(db->message), "%s", message);
}

static bool succeeded(struct db *db, int code)
{
	if (code != SQLITE_OK && code != SQLITE_ROW && code != SQLITE_DONE)
		set_fault(db, code, sqlite3_errmsg(db->sqlite));
	return !db->fault;
}

void db_condemn(struct db *db, const char *why)
{
	set_fault(db, SQLITE_CORRUPT, why);
}

/* Our statements are sound, so one that does not fit the tables or their keys shows damage too. */
static bool is_damaged(const struct db *db)
{
	return db->fault == SQLITE_CORRUPT || db->fault == SQLITE_NOTADB ||
	       db->fault == SQLITE_ERROR || db->fault == SQLITE_CONSTRAINT ||
	       db->fault == SQLITE_PROTOCOL;
}

static void execute(struct db *db, const char *sql)
{
	if (!db->fault)
		succeeded(db, sqlite3_exec(db->sqlite, sql, NULL, NULL, NULL));
}

static int bind_value(sqlite3_stmt *statement, int place, const struct db_value *value)
{
	const char *data = value->bytes.len ? (const char *)value->bytes.data : "";
	int size = (int)value->bytes.len;

	switch (value->type) {
	case SQLITE_INTEGER:
		return sqlite3_bind_int64(statement, place, value->number);
	case SQLITE_TEXT:
		return sqlite3_bind_text(statement, place, data, size, SQLITE_STATIC);
	case SQLITE_BLOB:
		return sqlite3_bind_blob(statement, place, data, size, SQLITE_STATIC);
	default:
		return sqlite3_bind_null(statement, place);
	}
}

sqlite3_stmt *db_rows_with(struct db *db, const char *sql, const struct db_values *values)
{
	sqlite3_stmt **statement = map_add_text(&db->statements, sql, sizeof(sqlite3_stmt *));

	sqlite3_reset(*statement);
	if (!db->fault && !*statement)
		succeeded(db, sqlite3_prepare_v2(db->sqlite, sql, -1, statement, NULL));
	for (size_t i = 0; !db->fault && values && i < values->count; i++)
		succeeded(db, bind_value(*statement, (int)i + 1, &values->items[i]));
	return *statement;
}

bool db_next(struct db *db, sqlite3_stmt *rows)
{
	int code = db->fault ? SQLITE_DONE : sqlite3_step(rows);

	return succeeded(db, code) && code == SQLITE_ROW;
}

uint64_t db_run_with(struct db *db, const char *sql, const struct db_values *values)
{
	sqlite3_stmt *rows = db_rows_with(db, sql, values);
	uint64_t first = db_next(db, rows) ? column_number(rows, 0) : 0;

	succeeded(db, sqlite3_reset(rows));
	return first;
}

static void forget_statements(struct db *db)
{
	sqlite3_stmt **statement;

	MAP_EACH (statement, &db->statements)
		sqlite3_finalize(*statement);
	map_clear(&db->statements);
}

/* contains(TEXT, PART) ignores ASCII case. Unlike LIKE, it has no wildcards and reads past a NUL.
 */
static void contains(sqlite3_context *context, int count, sqlite3_value **args)
{
	const char *text = sqlite3_value_blob(args[0]), *part = sqlite3_value_blob(args[1]);
	int size = sqlite3_value_bytes(args[1]), last = sqlite3_value_bytes(args[0]) - size;
	bool found = !size;

	(void)count;
	/* The bit 0x20 is all that a letter's two cases differ in. */
	for (int at = 0; !found && at <= last; at++)
		found = (text[at] | 0x20) == (*part | 0x20) &&
			sqlite3_strnicmp(text + at, part, size) == 0;
	sqlite3_result_int(context, found);
}

static void has_bit(sqlite3_context *context, int count, sqlite3_value **args)
{
	const uint8_t *bits = sqlite3_value_blob(args[0]);
	uint64_t size = sqlite3_value_bytes(args[0]), place = sqlite3_value_int64(args[1]);

	(void)count;
	sqlite3_result_int(context, place / 8 < size && bits[place / 8] & 1u << place % 8);
}

static ino_t inode_of(const struct db *db, size_t file)
{
	AUTO_FREE char *path = xasprintf("%s%s", db->path, suffixes[file]);
	struct stat status;

	return lstat(path, &status) < 0 ? 0 : status.st_ino;
}

static bool is_in_place(const struct db *db)
{
	for (size_t file = 0; db->path && file < DB_FILES; file++)
		if (inode_of(db, file) != db->files[file])
			return false;
	return true;
}

void db_close(struct db *db)
{
	forget_statements(db);
	/* Or else it might remove a companion of the file that has taken its place. */
	if (db->sqlite && (db->fault || !is_in_place(db)))
		sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
	sqlite3_close(TAKE(db->sqlite));
}

/* Files are made and removed under this lock, so that no database gets another's companions. */
static int lock_folder(struct db *db)
{
	AUTO_FREE char *path = xstrdup(db->path);
	const char *folder = dirname(path);
	AUTO_CLOSE int fd = -1;
	struct stat status;

	mkdir(folder, 0700);
	fd = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0)
		set_fault(db, SQLITE_CANTOPEN, strerror(errno));
	else if (status.st_uid != geteuid() || status.st_mode & (S_IRWXG | S_IRWXO))
		set_fault(db, SQLITE_CANTOPEN, "its folder is not private");
	else
		return TAKE_FD(fd);
	return -1;
}

static void remove_files(const struct db *db)
{
	for (size_t file = 0; file < DB_FILES; file++) {
		AUTO_FREE char *path = xasprintf("%s%s", db->path, suffixes[file]);

		unlink(path);
	}
}

/* Closes it and removes it, unless someone else has replaced it already. */
static void discard(struct db *db)
{
	AUTO_CLOSE int lock = db->path ? lock_folder(db) : -1;

	if (lock >= 0 && inode_of(db, 0) == db->files[0])
		remove_files(db);
	db_close(db);
}

static void open_file(struct db *db)
{
	const char *path = db->path;
	AUTO_CLOSE int lock = path ? lock_folder(db) : -1;
	bool is_new = !path || !inode_of(db, 0);
	AUTO_FREE char *stamp = xasprintf("PRAGMA user_version = %d; COMMIT", INDEX_VERSION);

	if (lock >= 0 && is_new) {
		remove_files(db);
		/* SQLite would let others read it. It gives the companions the same mode. */
		if (mknod(path, S_IFREG | 0600, 0) < 0)
			set_fault(db, SQLITE_CANTOPEN, strerror(errno));
	}
	if (db->fault)
		return;
	if (succeeded(db, sqlite3_open_v2(path ?: "", &db->sqlite,
					  SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL))) {
		sqlite3_busy_timeout(db->sqlite, BUSY_MS);
		succeeded(db, sqlite3_create_function(db->sqlite, "contains", 2, SQLITE_UTF8, NULL,
						      contains, NULL, NULL));
		succeeded(db, sqlite3_create_function(db->sqlite, "has_bit", 2, SQLITE_UTF8, NULL,
						      has_bit, NULL, NULL));
	}
	execute(db, "PRAGMA cache_size = -6000");
	if (db->path)
		execute(db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
			    "PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 16000000");
	if (is_new) {
		execute(db, "BEGIN");
		execute(db, index_tables);
		execute(db, stamp);
	}
	if (db_run_with(db, "PRAGMA user_version", NULL) != INDEX_VERSION)
		db_condemn(db, "it is of another version");
	for (size_t file = 0; db->path && file < DB_FILES; file++)
		db->files[file] = inode_of(db, file);
}

void db_begin(struct db *db, bool writing)
{
	if (db->sqlite && !is_in_place(db))
		discard(db);
	db->fault = 0;
	if (!db->sqlite)
		open_file(db);
	execute(db, writing ? "BEGIN IMMEDIATE" : "BEGIN");
}

int db_finish(struct db *db, struct error *err)
{
	bool again;

	forget_statements(db);
	execute(db, "COMMIT");
	if (!db->fault)
		return 0;
	again = is_damaged(db) || (db->sqlite && !is_in_place(db));
	error_set(err, again ? EAGAIN : EIO, "cannot use the index of runs%s%s: %s",
		  db->path ? " in " : "", db->path ?: "", db->message);
	if (again)
		discard(db);
	db_close(db);
	return -1;
}
