// A stored image is a header and then a run of fields: the reasons why it is unchecked and why not through
// PTX, its machine code, each unit's manifest, and the name and reason of each kernel that is left out. A
// field is its length, its bytes and a zero. Only the checker that wrote an image reads it, since the checker
// is a part of its name.
//
// The machine code is compressed: a framework's runs to hundreds of megabytes once patched, and shrinks to a
// tenth. Patched code holds its own manifest, so that has no field.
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

static void put_compressed(FILE *out, struct unit_code code) {
  enum { QUICK_LEVEL = -1 };
  size_t room = ZSTD_compressBound(code.length);
  char *packed = memory_zeroed(room);
  size_t bytes = ZSTD_compress(packed, room, code.bytes, code.length, QUICK_LEVEL);
  if (ZSTD_isError(bytes)) memory_exhausted(); // it has all the room that it can need
  put_field(out, packed, bytes);
  free(packed);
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
  put_compressed(out, image->cubin);
  if (!image->is_machine_code)
    LIST_EACH (unit, image->units) put_manifest(out, &(*unit)->manifest);
  LIST_EACH (kernel, image->left_out) {
    put_text(out, kernel->name);
    put_text(out, kernel->why);
  }
  close_buffer(out);
  cache_write(name, CACHED_IMAGE, (struct slice){content, bytes});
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

static bool take_compressed(struct slice *rest, struct unit_code *code) {
  struct slice packed = take_field(rest);
  unsigned long long bytes = ZSTD_getFrameContentSize(packed.text, packed.length);
  if (bytes == ZSTD_CONTENTSIZE_UNKNOWN || bytes == ZSTD_CONTENTSIZE_ERROR) return false;
  *code = (struct unit_code){memory_zeroed(bytes + 1), bytes};
  return ZSTD_decompress(code->bytes, bytes, packed.text, packed.length) == bytes;
}

static bool take_manifest(struct slice *rest, const struct image *image, struct manifest *manifest) {
  if (image->is_machine_code) return machine_code_instrumenter.read_manifest(image->cubin, manifest);
  return manifest_read(manifest, take_field(rest).text);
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
  if (!take_compressed(&rest, &image->cubin)) return false;
  for (uint32_t i = 0; i < header.unit_count; i++)
    if (!take_manifest(&rest, image, &image_add_unit(image, name, file)->manifest)) return false;
  for (uint32_t i = 0; i < header.left_out_count; i++) {
    struct left_out_kernel *kernel = LIST_ADD(image->left_out);
    kernel->name = text_copy(take_field(&rest).text);
    kernel->why = text_copy(take_field(&rest).text);
  }
  return !rest.length;
}

struct image *stored_images_read(const struct digest *name, const char *file) {
  size_t bytes;
  char *content = cache_read(name, CACHED_IMAGE, &bytes);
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
