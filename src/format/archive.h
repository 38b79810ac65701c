// A kept recording: one process's records, compressed in chunks that can each be read without the next.
#pragma once

#include "base/error.h"
#include "format/spool.h"

#define ARCHIVE_SUFFIX ".gtr"

struct archive_writer;

// The file must not exist yet.
struct archive_writer *archive_create(const char *path, struct error *error);
void archive_add(struct archive_writer *writer, struct record_span records);
void archive_describe(struct archive_writer *writer, const struct description *description);
uint64_t archive_bytes(const struct archive_writer *writer); // in the file so far
// Writes what has been added, as the spool's records up to `spool_position`.
void archive_flush(struct archive_writer *writer, uint64_t spool_position);
// False if any write failed. What was written before that is readable.
bool archive_close(struct archive_writer *writer, uint64_t spool_position, struct error *error);

struct archive_reader;

// NULL if it is no recording, or one of a later version. In that case errno is FORMAT_TOO_NEW.
struct archive_reader *archive_open(const char *path, struct error *error);
// The next chunk's records, in today's format; none at the end of the file, or at damage. They last until the
// next call.
struct record_span archive_next(struct archive_reader *reader);
// Where in the spool the chunks read so far end.
uint64_t archive_spool_position(const struct archive_reader *reader);
uint64_t archive_bytes_read(const struct archive_reader *reader);
bool archive_is_damaged(const struct archive_reader *reader);
void archive_free(struct archive_reader *reader);
