/* The documents of a bundle. The same records and manifest always give the same bytes. */
#pragma once

#include "log/seal/checkpoint.h"
#include "reports/evidence/assess.h"

#define REPORT_FILE "report.html"
#define PLAN_FILE "assessment-plan.json"
#define RESULTS_FILE "assessment-results.json"

struct subject_matter {
	const struct assessment *assessment;
	const struct checkpoint *checkpoint;
	const struct public_key *signer; /* the key that signed the checkpoint */
};

void oscal_write(const struct subject_matter *matter, struct output *output);
void report_write(const struct subject_matter *matter, struct output *output);

/* Formats a number as "1,234" in `text`, and returns `text`. */
#define NUMBER_SIZE 32
char *number_format(uint64_t number, char text[NUMBER_SIZE]);
/* Writes the timeline as an inline SVG. */
void chart_write(const struct timeline *timeline, FILE *out);
