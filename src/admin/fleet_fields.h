/* Reads the fields of reports and placements. A field that is null counts as absent, and an absent
 * one that is optional leaves the result alone. Each error names the field and what it must be. */
#ifndef SANDGATE_ADMIN_FLEET_FIELDS_H
#define SANDGATE_ADMIN_FLEET_FIELDS_H

#include <jansson.h>

#include "base/error.h"
#include "fleet/records.h"

/* A misspelt constraint must not pass for no constraint. names has commas between them. */
bool fields_are_known(json_t *object, const char *names, struct error *error);

/* Required. */
bool field_read_number(const json_t *object, const char *name, uint64_t least, uint64_t most,
                       uint64_t *number, struct error *error);
/* `cpus` and `memory_mib`, both required. */
bool field_read_amount(const json_t *object, uint64_t least, struct amount *amount,
                       struct error *error);

/* Optional. The word is borrowed from the object. */
bool field_read_word(const json_t *object, const char *name, struct slice *word,
                     struct error *error);
/* An array of words, into text with commas between them. */
bool field_read_words(const json_t *object, const char *name, char *text, size_t size,
                      struct error *error);
/* One of two strings; the result says whether it is the second. */
bool field_read_either(const json_t *object, const char *name, const char *first,
                       const char *second, bool *is_second, struct error *error);

#endif
