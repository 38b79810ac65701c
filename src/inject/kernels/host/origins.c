#include "inject/kernels/host/origins.h"

#include "base/table.h"
#include "inject/kernels/host/cache.h"
#include "inject/kernels/host/recovery.h"
#include "runtimes/cuda/fatbin.h"

#include <stdlib.h>
#include <string.h>

// In the cache, each part's content follows one of these.
struct part_header {
  uint64_t type, bytes;
};

static pthread_mutex_t origins_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct table origins; // by name

static struct digest name_of(struct slice cubin) {
  struct digest digest = digest_of(cubin, NULL);
  return digest_of_text("origin", &digest);
}

static void save(const struct digest *name, const struct sources *inputs) {
  size_t bytes = 0;
  LIST_EACH (part, inputs->parts) {
    if (part->is_path) return; // that file may have changed by the next run
    bytes += sizeof(struct part_header) + part->bytes;
  }
  if (!bytes) return;
  char *content = memory_zeroed(bytes);
  char *out = content;
  LIST_EACH (part, inputs->parts) {
    struct part_header header = {(uint64_t)part->type, part->bytes};
    out = mempcpy(out, &header, sizeof header);
    out = mempcpy(out, part->content, part->bytes);
  }
  cache_write(name, CACHED_ORIGIN, (struct slice){content, bytes});
  free(content);
}

static struct sources load(const struct digest *name) {
  struct sources inputs = {0};
  size_t bytes;
  char *content = cache_read(name, CACHED_ORIGIN, &bytes);
  if (!content) return inputs;
  size_t at = 0;
  while (bytes - at >= sizeof(struct part_header)) {
    struct part_header header;
    memcpy(&header, content + at, sizeof header);
    at += sizeof header;
    if (header.bytes > bytes - at) break;
    sources_add(&inputs, (int)header.type, (struct slice){content + at, header.bytes});
    at += header.bytes;
  }
  free(content);
  return inputs;
}

// Takes over `inputs`.
static const struct sources *keep(const struct digest *name, struct sources inputs) {
  mutex_take(&origins_mutex);
  void **slot = table_slot(&origins, name, sizeof *name);
  struct sources *origin = *slot;
  if (origin) {
    sources_free(&inputs);
  } else {
    origin = NEW(struct sources);
    *origin = inputs;
    *slot = origin;
  }
  mutex_give(&origins_mutex);
  return origin;
}

const struct sources *origins_find(struct slice cubin) {
  struct digest name = name_of(cubin);
  mutex_take(&origins_mutex);
  const struct sources *origin = table_get(&origins, &name, sizeof name);
  mutex_give(&origins_mutex);
  if (origin) return origin;
  struct sources inputs = load(&name);
  if (!inputs.parts.count) return NULL;
  return keep(&name, inputs);
}

// A linker may hand a finished cubin back as it is. As its own origin, that would be followed for ever.
static bool is_among(struct slice cubin, const struct sources *inputs) {
  LIST_EACH (part, inputs->parts) {
    struct slice image = image_extent(part->content, part->bytes);
    if (image.length == cubin.length && !memcmp(image.text, cubin.text, cubin.length)) return true;
  }
  return false;
}

const struct sources *origins_add(struct slice cubin, struct sources inputs) {
  bool tells_nothing = !inputs.parts.count && !inputs.why_none;
  if (!cubin.length || tells_nothing || is_among(cubin, &inputs)) {
    sources_free(&inputs);
    return NULL;
  }
  struct digest name = name_of(cubin);
  save(&name, &inputs);
  return keep(&name, inputs);
}
