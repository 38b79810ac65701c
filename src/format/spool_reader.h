// Reads a spool behind the process that writes it.
#pragma once

#include "base/error.h"
#include "format/spool.h"

struct spool_reader;

// Reading starts at `position`, counted in bytes of records. Only the run's own reader may be `recycling`.
// On failure errno says why, and is FORMAT_TOO_NEW for a spool of a later version.
struct spool_reader *spool_reader_open(const char *path, uint64_t position, bool recycling,
                                       struct error *error);
void spool_reader_close(struct spool_reader *reader);

const struct spool_header *spool_reader_header(const struct spool_reader *reader);
bool spool_reader_writer_lives(const struct spool_reader *reader);

// The next records, in today's format and all from one segment; none if there are no more yet. They last
// until the reader is next used. Reading waits at a record that is unwritten or whose call has not returned,
// unless `to_the_end` says that nothing more will be written. The run's own reader does not wait long for a
// call; see format/slow_calls.h.
struct record_span spool_reader_next(struct spool_reader *reader, bool to_the_end);
uint64_t spool_reader_position(const struct spool_reader *reader);

// Lets the writer use again the segments that lie wholly before the position.
void spool_reader_recycle(struct spool_reader *reader);

// Why records were lost, as an errno, or 0.
int spool_reader_loss(const struct spool_reader *reader);
