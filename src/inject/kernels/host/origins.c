#include "inject/kernels/host/origins.h"

#include "base/table.h"
#include "inject/kernels/host/cache.h"
#include "runtimes/cuda/fatbin.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

// On disk, each part's content follows one of these.
struct part_header {
  uint64_t type, bytes;
};

static pthread_mutex_t remembering = PTHREAD_MUTEX_INITIALIZER;
static struct table origins; // by name

static struct digest name_of(struct slice cubin) {
  struct digest digest = digest_of(cubin, NULL);
  return digest_of_text("origin", &digest);
}

// A file that an input only names may have changed by the next run.
static void save(const struct digest *name, const struct sources *inputs) {
  size_t bytes = 0;
  LIST_EACH (part, inputs->parts) {
    if (part->is_path) return;
    bytes += sizeof(struct part_header) + part->bytes;
  }
  if (!bytes) return;
  char *content = memory_zeroed(bytes), *out = content;
  LIST_EACH (part, inputs->parts) {
    struct part_header header = {(uint64_t)part->type, part->bytes};
    out = mempcpy(mempcpy(out, &header, sizeof header), part->content, part->bytes);
  }
  cache_write_bytes(name, (struct slice){content, bytes});
  free(content);
}

static struct sources load(const struct digest *name) {
  struct sources inputs = {0};
  struct part_header header;
  size_t bytes;
  char *content = cache_read_bytes(name, &bytes);
  for (size_t at = 0; content && bytes - at >= sizeof header; at += header.bytes) {
    memcpy(&header, content + at, sizeof header);
    at += sizeof header;
    if (header.bytes > bytes - at) break;
    sources_add(&inputs, (int)header.type, (struct slice){content + at, header.bytes}, false);
  }
  free(content);
  return inputs;
}

static const struct sources *keep(const struct digest *name, struct sources inputs) {
  pthread_mutex_lock(&remembering);
  void **slot = table_slot(&origins, name, sizeof *name);
  if (*slot)
    sources_free(&inputs);
  else
    *slot = memcpy(NEW(struct sources), &inputs, sizeof inputs);
  const struct sources *origin = *slot;
  pthread_mutex_unlock(&remembering);
  return origin;
}

const struct sources *origins_find(struct slice cubin) {
  struct digest name = name_of(cubin);
  pthread_mutex_lock(&remembering);
  const struct sources *origin = table_get(&origins, &name, sizeof name);
  pthread_mutex_unlock(&remembering);
  if (origin) return origin;
  struct sources inputs = load(&name);
  return inputs.parts.count ? keep(&name, inputs) : NULL;
}

// A linker may hand a finished cubin back as it is.
static bool is_among(struct slice cubin, const struct sources *inputs) {
  LIST_EACH (part, inputs->parts) {
    struct slice image = image_extent(part->content, part->bytes);
    if (image.length == cubin.length && !memcmp(image.text, cubin.text, cubin.length)) return true;
  }
  return false;
}

const struct sources *origins_add(struct slice cubin, struct sources inputs) {
  if (!cubin.length || (!inputs.parts.count && !inputs.why_none) || is_among(cubin, &inputs)) {
    sources_free(&inputs);
    return NULL;
  }
  struct digest name = name_of(cubin);
  save(&name, &inputs);
  return keep(&name, inputs);
}
