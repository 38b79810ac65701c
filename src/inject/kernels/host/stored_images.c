// A stored image is a header and then a run of fields: the reasons why it is unchecked and why not through
// PTX, its machine code, each unit's manifest, and the name and reason of each kernel that is left out. A
// field is its length, its bytes and a zero. Only the checker that wrote an image reads it, since the checker
// is a part of its name.
//
// The whole is compressed. A framework's patched code runs to hundreds of megabytes, and shrinks to a tenth.
#include "inject/kernels/host/stored_images.h"

#include "inject/kernels/host/recorder.h"

#include <stdlib.h>
#include <string.h>
#include <zstd.h>

struct header {
  uint32_t unit_count, left_out_count;
  uint32_t linked, has_unchecked_part, is_machine_code;
  struct stack_growth stack_growth;
};

static FILE *open_buffer(char **content, size_t *bytes) {
  FILE *out = open_memstream(content, bytes);
  if (!out) memory_exhausted();
  return out;
}

static void close_buffer(FILE *out) {
  bool has_failed = ferror(out);
  if (fclose(out) || has_failed) memory_exhausted();
}

static void put_field(FILE *out, const char *bytes, uint64_t length) {
  fwrite(&length, sizeof length, 1, out);
  if (length) fwrite(bytes, 1, length, out);
  fputc('\0', out);
}

static void put_text(FILE *out, const char *text) { put_field(out, text, strlen(text)); }

static void put_manifest(FILE *out, const struct manifest *manifest) {
  char *text;
  size_t length;
  FILE *buffer = open_buffer(&text, &length);
  manifest_write(manifest, buffer);
  close_buffer(buffer);
  put_field(out, text, length);
  free(text);
}

static void write_compressed(const struct digest *name, struct slice content) {
  enum { QUICKEST_LEVEL = 1 };
  size_t room = ZSTD_compressBound(content.length);
  char *packed = memory_zeroed(room);
  size_t bytes = ZSTD_compress(packed, room, content.text, content.length, QUICKEST_LEVEL);
  if (!ZSTD_isError(bytes)) cache_write(name, CACHED_IMAGE, (struct slice){packed, bytes});
  free(packed);
}

// The content is released with free(). NULL if there is none, or it is damaged.
static char *read_compressed(const struct digest *name, size_t *bytes) {
  size_t packed_bytes;
  char *packed = cache_read(name, CACHED_IMAGE, &packed_bytes);
  if (!packed) return NULL;
  char *content = NULL;
  *bytes = ZSTD_getFrameContentSize(packed, packed_bytes);
  if (*bytes != ZSTD_CONTENTSIZE_UNKNOWN && *bytes != ZSTD_CONTENTSIZE_ERROR)
    content = memory_zeroed(*bytes + 1);
  if (content && ZSTD_decompress(content, *bytes, packed, packed_bytes) != *bytes) {
    free(content);
    content = NULL;
  }
  free(packed);
  return content;
}

void stored_images_write(const struct digest *name, const struct image *image) {
  struct header header = {
      .unit_count = (uint32_t)image->units.count,
      .left_out_count = (uint32_t)image->left_out.count,
      .linked = image->linked,
      .has_unchecked_part = image->has_unchecked_part,
      .is_machine_code = image->is_machine_code,
      .stack_growth = image->stack_growth,
  };
  char *content;
  size_t bytes;
  FILE *out = open_buffer(&content, &bytes);
  fwrite(&header, sizeof header, 1, out);
  put_text(out, text_or(image->why_unchecked, ""));
  put_text(out, text_or(image->why_not_ptx, ""));
  put_field(out, image->cubin.bytes, image->cubin.length);
  LIST_EACH (unit, image->units) put_manifest(out, &(*unit)->manifest);
  LIST_EACH (kernel, image->left_out) {
    put_text(out, kernel->name);
    put_text(out, kernel->why);
  }
  close_buffer(out);
  write_compressed(name, (struct slice){content, bytes});
  free(content);
}

// Takes the first field off `rest`. One that does not fit is empty.
static struct slice take_field(struct slice *rest) {
  uint64_t length;
  if (rest->length <= sizeof length) return (struct slice){"", 0};
  memcpy(&length, rest->text, sizeof length);
  if (length >= rest->length - sizeof length) return (struct slice){"", 0};
  struct slice field = {rest->text + sizeof length, length};
  rest->text += sizeof length + length + 1;
  rest->length -= sizeof length + length + 1;
  return field;
}

static bool read_image(struct image *image, struct slice rest, const struct digest *name, const char *file) {
  struct header header;
  if (rest.length < sizeof header) return false;
  memcpy(&header, rest.text, sizeof header);
  rest = (struct slice){rest.text + sizeof header, rest.length - sizeof header};
  image->linked = header.linked;
  image->has_unchecked_part = header.has_unchecked_part;
  image->is_machine_code = header.is_machine_code;
  image->stack_growth = header.stack_growth;

  struct slice why = take_field(&rest);
  if (why.length) image->why_unchecked = text_copy(why.text);
  why = take_field(&rest);
  if (why.length) image->why_not_ptx = text_copy(why.text);
  struct slice cubin = take_field(&rest);
  image->cubin = (struct unit_code){memory_zeroed(cubin.length + 1), cubin.length};
  memcpy(image->cubin.bytes, cubin.text, cubin.length);
  for (uint32_t i = 0; i < header.unit_count; i++)
    if (!manifest_read(&image_add_unit(image, name, file)->manifest, take_field(&rest).text)) return false;
  for (uint32_t i = 0; i < header.left_out_count; i++) {
    struct left_out_kernel *kernel = LIST_ADD(image->left_out);
    kernel->name = text_copy(take_field(&rest).text);
    kernel->why = text_copy(take_field(&rest).text);
  }
  return !rest.length;
}

struct image *stored_images_read(const struct digest *name, const char *file) {
  size_t bytes;
  char *content = read_compressed(name, &bytes);
  if (!content) return NULL;
  struct image *image = NEW(struct image);
  bool is_whole = read_image(image, (struct slice){content, bytes}, name, file);
  free(content);
  if (!is_whole) {
    image_free(image);
    return NULL;
  }
  recorder->log("kernel checker: took from the cache an image of %s, as %s", file, name->text);
  return image;
}
