/* A query's parameters, and the SQL that chooses its runs. */
#pragma once

#include "reports/index/run_set.h"

#define PAGE_LIMIT 500
#define FINDINGS_LIMIT 20000

struct search_order {
	const char *name, *sql;
	bool descending; /* unless the query says otherwise */
};

/* What a kind of query takes, besides the filters. */
struct search_form {
	const struct search_order *orders; /* the default first, and last one with no name */
	bool takes_by, takes_findings, unlimited;
};

/* It points into the parameters. */
struct search {
	const char *text, *target, *host, *policy, *by;
	VEC(const char *) labels;
	unsigned outcomes, kinds; /* a bit for each that is wanted, or 0 for any */
	bool denied, incomplete;
	uint64_t since, until, offset, limit, findings;
	const struct search_order *order;
	enum {
		ORDER_USUAL,
		ORDER_ASCENDING,
		ORDER_DESCENDING
	} direction;
	struct run_set labelled, having; /* those with the labels; with the text and the target */
};

/* The words for the kinds of traits that are compared, then NULL. */
extern const char *const trait_names[];

/* The error's code is EINVAL. Clear the search even then. */
int search_parse(const struct search_form *form, const struct strings *params, struct search *out,
		 struct error *err);
/* The error does not name the key. */
int search_set(const struct search_form *form, struct search *search, const char *key,
	       const char *value, struct error *err);
void search_clear(struct search *search);
bool search_descends(const struct search *search);

static inline bool search_page_has(const struct search *search, uint64_t place)
{
	return place >= search->offset && place - search->offset < search->limit;
}

/* Call it once, in the transaction, before search_rows(). */
void search_begin(struct db *db, struct search *search);
/*
 * Gives the rows of "BEFORE AND FILTERS AFTER", where the runs are called `r`. `value` is for a
 * parameter in BEFORE, or NULL.
 */
sqlite3_stmt *search_rows(struct db *db, const struct search *search, const char *before,
			  const struct db_value *value, const char *after);
