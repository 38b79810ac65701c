#include "format/archive.h"

#include "base/invariant.h"
#include "base/memory.h"
#include "base/text.h"
#include "format/migration.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zstd.h>

#define ARCHIVE_MAGIC "GPUTALLY"
enum { CHUNK_MAX_BYTES = 4 * SEGMENT_BYTES, PACKED_MAX_BYTES = ZSTD_COMPRESSBOUND(CHUNK_MAX_BYTES) };

struct file_header {
  char magic[MAGIC_BYTES];
  uint32_t version;
  uint32_t unused;
};

// One zstd frame follows it.
struct chunk_header {
  uint32_t packed_bytes, bytes;
  uint64_t spool_position; // where in the spool a reader goes on after this chunk
};

// ---- Writing

struct archive_writer {
  char *path;
  FILE *file;
  int failure; // the errno of the first write that failed, after which nothing more is written
  ZSTD_CCtx *compressor;
  uint64_t spool_position, file_bytes;
  size_t bytes; // of `records`, which wait for the next flush
  char records[CHUNK_MAX_BYTES];
  char packed[PACKED_MAX_BYTES];
};

// Writes a header and the start of `packed`. They go to the file at once, so that they survive a kill.
static void write_out(struct archive_writer *writer, const void *header, size_t header_bytes,
                      size_t packed_bytes) {
  writer->file_bytes += header_bytes + packed_bytes;
  if (writer->failure) return;
  bool is_written = fwrite(header, 1, header_bytes, writer->file) == header_bytes &&
                    fwrite(writer->packed, 1, packed_bytes, writer->file) == packed_bytes &&
                    !fflush(writer->file);
  if (!is_written) writer->failure = errno;
}

struct archive_writer *archive_create(const char *path, struct error *error) {
  int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor < 0) {
    error_set(error, "cannot create %s: %s", path, strerror(errno));
    return NULL;
  }
  struct archive_writer *writer = NEW(struct archive_writer);
  writer->path = text_copy(path);
  writer->file = fdopen(descriptor, "wb");
  writer->compressor = ZSTD_createCCtx();
  if (!writer->file || !writer->compressor) memory_exhausted();
  ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, 1);
  ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_checksumFlag, 1);
  struct file_header header = {.magic = ARCHIVE_MAGIC, .version = FORMAT_VERSION};
  write_out(writer, &header, sizeof header, 0);
  return writer;
}

void archive_flush(struct archive_writer *writer, uint64_t spool_position) {
  writer->spool_position = spool_position;
  if (!writer->bytes) return;
  size_t packed =
      ZSTD_compress2(writer->compressor, writer->packed, PACKED_MAX_BYTES, writer->records, writer->bytes);
  if (ZSTD_isError(packed)) memory_exhausted(); // there is room for any result, so nothing else can fail
  struct chunk_header header = {(uint32_t)packed, (uint32_t)writer->bytes, spool_position};
  write_out(writer, &header, sizeof header, packed);
  writer->bytes = 0;
}

void archive_add(struct archive_writer *writer, struct record_span records) {
  ASSERT(records.bytes <= CHUNK_MAX_BYTES);
  if (writer->bytes + records.bytes > CHUNK_MAX_BYTES) archive_flush(writer, writer->spool_position);
  memcpy(writer->records + writer->bytes, records.start, records.bytes);
  writer->bytes += records.bytes;
}

void archive_describe(struct archive_writer *writer, const struct description *description) {
  struct record_buffer buffer;
  archive_add(writer, description_to_record(description, &buffer));
}

uint64_t archive_bytes(const struct archive_writer *writer) { return writer->file_bytes; }

bool archive_close(struct archive_writer *writer, uint64_t spool_position, struct error *error) {
  archive_flush(writer, spool_position);
  if (fclose(writer->file) && !writer->failure) writer->failure = errno;
  bool written = !writer->failure;
  if (!written) error_set(error, "cannot write %s: %s", writer->path, strerror(writer->failure));
  ZSTD_freeCCtx(writer->compressor);
  free(writer->path);
  free(writer);
  return written;
}

// ---- Reading

struct archive_reader {
  FILE *file;
  ZSTD_DCtx *decompressor;
  uint32_t version;
  struct migration migration;
  bool damaged;
  uint64_t spool_position, file_bytes;
  uint64_t records[CHUNK_MAX_BYTES / RECORD_WORD];
  char packed[PACKED_MAX_BYTES];
};

static bool read_header(FILE *file, const char *path, struct file_header *header, struct error *error) {
  size_t got = fread(header, 1, sizeof *header, file);
  if (ferror(file)) return error_set(error, "cannot read %s: %s", path, strerror(errno));
  errno = EBADMSG;
  if (!got) return error_set(error, "%s is empty", path);
  if (got < sizeof *header || memcmp(header->magic, ARCHIVE_MAGIC, MAGIC_BYTES) != 0)
    return error_set(error, "%s is not a gputally recording", path);
  return migration_can_read(header->version, path, error);
}

struct archive_reader *archive_open(const char *path, struct error *error) {
  FILE *file = fopen(path, "rbe");
  if (!file) {
    error_set(error, "cannot read %s: %s", path, strerror(errno));
    return NULL;
  }
  struct file_header header;
  if (!read_header(file, path, &header, error)) {
    int cause = errno;
    fclose(file);
    errno = cause;
    return NULL;
  }
  struct archive_reader *reader = NEW(struct archive_reader);
  reader->file = file;
  reader->version = header.version;
  reader->decompressor = ZSTD_createDCtx();
  if (!reader->decompressor) memory_exhausted();
  return reader;
}

// Reads the frame that follows the header into `records`. False if it is cut off or fails its checksum.
static bool unpack_chunk(struct archive_reader *reader, const struct chunk_header *header) {
  if (header->packed_bytes > PACKED_MAX_BYTES || !header->bytes || header->bytes > CHUNK_MAX_BYTES)
    return false;
  if (fread(reader->packed, 1, header->packed_bytes, reader->file) != header->packed_bytes) return false;
  size_t bytes = ZSTD_decompressDCtx(reader->decompressor, reader->records, CHUNK_MAX_BYTES, reader->packed,
                                     header->packed_bytes);
  return bytes == header->bytes;
}

struct record_span archive_next(struct archive_reader *reader) {
  if (reader->damaged) return (struct record_span){0};
  struct chunk_header header;
  size_t got = fread(&header, 1, sizeof header, reader->file);
  if (!got) return (struct record_span){0};
  reader->damaged = got < sizeof header || !unpack_chunk(reader, &header);
  if (reader->damaged) return (struct record_span){0};
  reader->spool_position = header.spool_position;
  reader->file_bytes += sizeof header + header.packed_bytes;
  return migration_apply(&reader->migration, reader->version,
                         (struct record_span){reader->records, header.bytes});
}

uint64_t archive_spool_position(const struct archive_reader *reader) { return reader->spool_position; }
uint64_t archive_bytes_read(const struct archive_reader *reader) { return reader->file_bytes; }
bool archive_is_damaged(const struct archive_reader *reader) { return reader->damaged; }

void archive_free(struct archive_reader *reader) {
  ZSTD_freeDCtx(reader->decompressor);
  migration_free(&reader->migration);
  fclose(reader->file);
  free(reader);
}
