/* The embedded store's file: a log of writes, rewritten from the keyspace when it has grown. The
 * caller keeps any two calls apart, and the keyspace still during them.
 *
 * Version 1 is the line "sandgate store 1", and then a record for each write. Numbers are
 * little-endian, and a check is the start of a SHA-256 digest:
 *
 *   record:  size of body (4)  check of that size (4)  check of body (8)  body
 *   body:    Unix time in ms (8)  change...
 *   change:  action (1)  TTL in ms (8)  then key, field and value, each as size (4) and bytes */
#ifndef SANDGATE_STORE_SAVEFILE_H
#define SANDGATE_STORE_SAVEFILE_H

#include "store/keyspace.h"

struct savefile;

/* Loads the file into the keyspace. An unfinished last record is dropped, since it was never
 * acknowledged; damage anywhere else is an error. */
struct savefile *savefile_open(const char *path, struct keyspace *keyspace, struct error *error);
/* Accepts NULL. */
void savefile_close(struct savefile *savefile);

/* After a failure the write is not in the file, and must not be made. */
bool savefile_append(struct savefile *savefile, const struct store_change *changes, size_t count,
                     uint64_t now, struct error *error);
/* Returns once all that was appended is on disk. */
bool savefile_commit(struct savefile *savefile, const struct keyspace *keyspace,
                     struct error *error);

#endif
