#include "format/archive.h"

#include "base/memory.h"
#include "base/text.h"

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
  uint32_t version, reserved;
};

struct chunk_header {
  uint32_t packed_bytes, bytes;
  uint64_t spool_position;
};

struct archive_writer {
  char *path;
  FILE *file;
  int failure;
  ZSTD_CCtx *compressor;
  uint64_t spool_position, file_bytes;
  size_t bytes;
  char records[CHUNK_MAX_BYTES], packed[PACKED_MAX_BYTES];
};

static void write_out(struct archive_writer *writer, const void *head, size_t head_bytes,
                      size_t packed_bytes) {
  if (!writer->failure &&
      (fwrite(head, 1, head_bytes, writer->file) != head_bytes ||
       fwrite(writer->packed, 1, packed_bytes, writer->file) != packed_bytes || fflush(writer->file)))
    writer->failure = errno;
  writer->file_bytes += head_bytes + packed_bytes;
}

struct archive_writer *archive_create(const char *path, struct error *error) {
  int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor < 0) {
    error_set(error, "cannot create %s: %s", path, strerror(errno));
    return NULL;
  }
  struct archive_writer *writer = NEW(struct archive_writer);
  writer->path = text_format("%s", path);
  writer->file = fdopen(descriptor, "wb");
  writer->compressor = ZSTD_createCCtx();
  if (!writer->file || !writer->compressor) memory_exhausted();
  ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, 1);
  ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_checksumFlag, 1);
  write_out(writer, &(struct file_header){ARCHIVE_MAGIC, FORMAT_VERSION, 0}, sizeof(struct file_header), 0);
  return writer;
}

void archive_flush(struct archive_writer *writer, uint64_t spool_position) {
  writer->spool_position = spool_position;
  if (!writer->bytes) return;
  size_t packed =
      ZSTD_compress2(writer->compressor, writer->packed, PACKED_MAX_BYTES, writer->records, writer->bytes);
  if (ZSTD_isError(packed)) memory_exhausted();
  struct chunk_header header = {(uint32_t)packed, (uint32_t)writer->bytes, spool_position};
  write_out(writer, &header, sizeof header, packed);
  writer->bytes = 0;
}

void archive_add(struct archive_writer *writer, struct record_span records) {
  if (writer->bytes + records.bytes > CHUNK_MAX_BYTES) archive_flush(writer, writer->spool_position);
  memcpy(writer->records + writer->bytes, records.start, records.bytes);
  writer->bytes += records.bytes;
}

void archive_describe(struct archive_writer *writer, const struct description *description) {
  struct record_head record[RECORD_MAX_BYTES / RECORD_WORD];
  record[0] = description_encode(description, record);
  archive_add(writer, (struct record_span){record, (size_t)record->words * RECORD_WORD});
}

uint64_t archive_bytes(const struct archive_writer *writer) { return writer->file_bytes; }

bool archive_close(struct archive_writer *writer, uint64_t spool_position, struct error *error) {
  archive_flush(writer, spool_position);
  if (fclose(writer->file) && !writer->failure) writer->failure = errno;
  bool written =
      !writer->failure || error_set(error, "cannot write %s: %s", writer->path, strerror(writer->failure));
  ZSTD_freeCCtx(writer->compressor);
  free(writer->path);
  free(writer);
  return written;
}

struct archive_reader {
  FILE *file;
  ZSTD_DCtx *decompressor;
  bool damaged;
  uint64_t spool_position, file_bytes;
  uint64_t records[CHUNK_MAX_BYTES / RECORD_WORD];
  char packed[PACKED_MAX_BYTES];
};

static bool read_header(FILE *file, const char *path, struct error *error) {
  struct file_header header;
  size_t got = file ? fread(&header, 1, sizeof header, file) : 0;
  if (!file || ferror(file)) return error_set(error, "cannot read %s: %s", path, strerror(errno));
  if (!got) return error_set(error, "%s is empty", path);
  if (got < sizeof header || memcmp(header.magic, ARCHIVE_MAGIC, MAGIC_BYTES) != 0)
    return error_set(error, "%s is not a gputally recording", path);
  if (header.version != FORMAT_VERSION)
    return error_set(error,
                     "%s has format version %u, and this gputally reads version %d; use a newer gputally",
                     path, header.version, FORMAT_VERSION);
  return true;
}

struct archive_reader *archive_open(const char *path, struct error *error) {
  FILE *file = fopen(path, "rbe");
  if (!read_header(file, path, error)) {
    if (file) fclose(file);
    return NULL;
  }
  struct archive_reader *reader = NEW(struct archive_reader);
  reader->file = file;
  reader->decompressor = ZSTD_createDCtx();
  if (!reader->decompressor) memory_exhausted();
  return reader;
}

struct record_span archive_next(struct archive_reader *reader) {
  struct chunk_header header;
  size_t got = reader->damaged ? 0 : fread(&header, 1, sizeof header, reader->file);
  if (!got) return (struct record_span){0};
  reader->damaged = got < sizeof header || header.packed_bytes > PACKED_MAX_BYTES || !header.bytes ||
                    header.bytes > CHUNK_MAX_BYTES ||
                    fread(reader->packed, 1, header.packed_bytes, reader->file) != header.packed_bytes ||
                    ZSTD_decompressDCtx(reader->decompressor, reader->records, CHUNK_MAX_BYTES,
                                        reader->packed, header.packed_bytes) != header.bytes;
  if (reader->damaged) return (struct record_span){0};
  reader->spool_position = header.spool_position;
  reader->file_bytes += sizeof header + header.packed_bytes;
  return (struct record_span){reader->records, header.bytes};
}

uint64_t archive_spool_position(const struct archive_reader *reader) { return reader->spool_position; }
uint64_t archive_bytes_read(const struct archive_reader *reader) { return reader->file_bytes; }
bool archive_is_damaged(const struct archive_reader *reader) { return reader->damaged; }

void archive_free(struct archive_reader *reader) {
  ZSTD_freeDCtx(reader->decompressor);
  fclose(reader->file);
  free(reader);
}
